//! What objects hold and want, so that the planner finds clashes and knows what a delete takes along.

use crate::api::Query;
use crate::catalog::{ADDRESS, MACHINE, TAG, VM_INTERFACE, VRF};
use crate::compare::Plan;
use crate::preflight::{Preflight, Referenced};
use crate::record::{Fields, Model, Record, as_text, host};
use crate::resource::{Resource, Uniqueness};
use std::collections::{BTreeMap, BTreeSet};
use underpin_executor::{Action, Claim, Problem};

impl Resource {
    /// Whether it can give way without being deleted: by another name, or by being unset.
    pub(crate) fn can_park(&self) -> bool {
        matches!(
            self.uniqueness,
            Uniqueness::NameInCluster | Uniqueness::NameInMachine | Uniqueness::VersionInMachine
        )
    }

    /// The field whose value is unique, and the fields within which it is.
    fn unique_fields(&self) -> (&'static str, &'static [&'static str]) {
        match self.uniqueness {
            Uniqueness::HostInVrf { .. } | Uniqueness::NetworkInVrf | Uniqueness::RangeInVrf => {
                (self.model.key, &["vrf"])
            }
            Uniqueness::NameInCluster => (self.model.key, &["cluster", "tenant"]),
            Uniqueness::NameInMachine => (self.model.key, &["virtual_machine"]),
            Uniqueness::VersionInMachine => ("virtual_machine", &["version"]),
            Uniqueness::Name | Uniqueness::None => (self.model.key, &[]),
        }
    }

    /// The unique value of an object with these fields, as NetBox compares it.
    fn exclusive(&self, fields: &Fields) -> Option<String> {
        let value =
            Some(as_text(fields.get(self.unique_fields().0))).filter(|value| !value.is_empty())?;
        match self.uniqueness {
            Uniqueness::HostInVrf { .. } | Uniqueness::RangeInVrf => {
                Some(host(&value)?.to_string())
            }
            Uniqueness::NameInCluster => Some(value.to_lowercase()),
            Uniqueness::None => None,
            _ => Some(value),
        }
    }
}

impl Preflight<'_> {
    pub(crate) async fn check_claims(
        &self,
        plans: &mut [Plan<'_>],
        referenced: &Referenced,
    ) -> Result<(), Problem> {
        // The plans that want something new, by type.
        let mut newcomers: BTreeMap<&str, Vec<&mut Plan<'_>>> = BTreeMap::new();
        for plan in plans {
            self.declare_ties(plan);
            self.find_obstacles(plan).await?;
            if self.declare_claims(plan, referenced) && !plan.resource.is_primary_ip() {
                newcomers.entry(plan.resource.name).or_default().push(plan);
            }
        }
        for plans in newcomers.into_values() {
            self.find_clashes(plans).await?;
        }
        Ok(())
    }

    /// The start of the keys of a type's claims: of all, or of those to one value.
    fn claims_to(&self, resource: &Resource, value: Option<String>) -> String {
        let value = value.map(|value| format!("{value:?}")).unwrap_or_default();
        format!(
            "netbox:{}:{}:{value}",
            self.api.endpoint(),
            resource.model.noun
        )
    }

    fn claim(&self, resource: &Resource, fields: &Fields) -> Option<Claim> {
        if matches!(resource.uniqueness, Uniqueness::NameInCluster)
            && fields.get("cluster").is_null()
        {
            return None;
        }
        let (name, within) = resource.unique_fields();
        let mut key = self.claims_to(resource, Some(resource.exclusive(fields)?));
        key.extend(within.iter().map(|name| format!("{};", fields.get(name))));
        let (noun, value) = (resource.model.noun, as_text(fields.get(name)));
        let description = match resource.is_primary_ip() {
            true => format!("the {noun} of virtual machine {value}"),
            false => format!("{noun} {value}"),
        };
        Some(Claim {
            freed_by_parking: resource.can_park(),
            ..Claim::new(key, description)
        })
    }

    /// Returns whether the plan wants something that it does not hold yet.
    fn declare_claims(&self, plan: &mut Plan<'_>, referenced: &Referenced) -> bool {
        let is_unique = |fields: &Fields| match fields.get("vrf").as_u64() {
            None => true,
            Some(id) => (referenced.get(VRF.path).and_then(|vrfs| vrfs.get(&id)))
                .is_some_and(|vrf| vrf.fields.get("enforce_unique") == true),
        };
        let resource = plan.resource;
        let live = plan.record.as_ref().map(|record| &record.fields);
        let held = live.filter(|live| !resource.is_shared(live));
        plan.comparison
            .held
            .extend(held.and_then(|live| self.claim(resource, live)));
        let Some(after) =
            (plan.after.as_ref()).filter(|after| is_unique(after) && !resource.is_shared(after))
        else {
            return false;
        };
        let (name, within) = resource.unique_fields();
        let is_open = plan.is_open(name) || within.iter().any(|name| plan.is_open(name));
        if is_open && resource.allocation.is_none() {
            let value = resource.exclusive(after).filter(|_| !plan.is_open(name));
            let claim = Claim::new(
                self.claims_to(resource, value),
                format!("the same {}", resource.model.noun),
            );
            plan.comparison.wanted.push(claim.partial());
            return false;
        }
        let Some(claim) = self.claim(resource, after) else {
            return false;
        };
        let is_new = !plan.comparison.held.contains(&claim);
        plan.comparison.wanted.push(claim);
        is_new
    }

    /// Held by everything that is deleted with this record.
    fn part_of(&self, model: &Model, id: u64) -> Claim {
        let key = format!(
            "netbox:{}:part of {}:{id};",
            self.api.endpoint(),
            model.noun
        );
        Claim::new(key, format!("a part of {} {id}", model.noun))
    }

    /// Held by a primary IP: NetBox lets no address leave the machine whose primary it is.
    fn pin(&self, address: u64) -> Claim {
        let key = format!("netbox:{}:pin:{address};", self.api.endpoint());
        Claim {
            freed_by_parking: true,
            ..Claim::new(key, format!("IP address {address} as a primary IP"))
        }
    }

    fn declare_ties(&self, plan: &mut Plan<'_>) {
        let (Some(record), model) = (&plan.record, plan.resource.model) else {
            return;
        };
        let live = &record.fields;
        let leaves = |name: &str| {
            let mut written = plan.changes.0.keys();
            plan.comparison.action == Action::Update
                && (written.any(|field| field.starts_with(name))
                    || plan.is_open(name)
                    || plan.is_open(&format!("{name}_id")))
        };
        let mut parents = vec![(&MACHINE, live.get("virtual_machine").as_u64())];
        if live.text("parent_object_type") == MACHINE.label && !leaves("parent_object") {
            parents.push((&MACHINE, live.get("parent_object_id").as_u64()));
        }
        let moves = leaves("assigned_object");
        if live.text("assigned_object_type") == "virtualization.vminterface" && !moves {
            parents.push((&VM_INTERFACE, live.get("assigned_object_id").as_u64()));
            parents.push((
                &MACHINE,
                record.raw["assigned_object"]["virtual_machine"]["id"].as_u64(),
            ));
        }
        let primary = live.get("address").as_u64().filter(|_| !leaves("address"));
        parents.push((&ADDRESS, primary));
        let parts = parents
            .into_iter()
            .filter_map(|(model, id)| Some(self.part_of(model, id?)));
        plan.comparison
            .held
            .extend(parts.chain(primary.map(|address| self.pin(address))));
        if moves {
            // Partial, as a primary IP that stays is no obstacle to a move within its machine.
            plan.comparison.wanted.push(self.pin(record.id).partial());
        }
        if plan.removes() {
            plan.comparison
                .cascades_to
                .push(self.part_of(model, record.id).key);
        }
    }

    async fn find_clashes(&self, plans: Vec<&mut Plan<'_>>) -> Result<(), Problem> {
        let Some(resource) = plans.first().map(|plan| plan.resource) else {
            return Ok(());
        };
        let afters = plans.iter().filter_map(|plan| plan.after.as_ref());
        let (filter, values): (_, BTreeSet<_>) = match resource.uniqueness {
            // Every machine has an `eth0`.
            Uniqueness::NameInMachine => (
                "virtual_machine_id",
                afters
                    .map(|after| as_text(after.get("virtual_machine")))
                    .collect(),
            ),
            _ => (
                resource.model.key,
                afters
                    .filter_map(|after| resource.exclusive(after))
                    .collect(),
            ),
        };
        let holders = self.api.any_of(resource.model, filter, values).await?;
        let holders: BTreeMap<_, _> = holders
            .iter()
            .filter_map(|holder| Some((self.claim(resource, &holder.fields)?.key, holder)))
            .collect();
        for plan in plans {
            let own = plan.record.as_ref().map(|record| record.id);
            for claim in plan.comparison.wanted.iter().filter(|claim| !claim.partial) {
                if let Some(holder) = holders
                    .get(&claim.key)
                    .filter(|holder| Some(holder.id) != own)
                {
                    let (title, address, id) = (
                        holder.title(resource.model),
                        &plan.subject.address,
                        holder.id,
                    );
                    let problem = Problem::error(format!("{title} is already in NetBox"))
                        .hint(format!(
                            "choose another, or adopt it with `underpin import '{address}' {id}`"
                        ))
                        .at(resource.key_field().map_or("id", |field| field.argument));
                    plan.comparison.clashes.push((claim.key.clone(), problem));
                }
            }
        }
        Ok(())
    }

    /// Finds what is in the way under another claim: a range that overlaps, a tag with the same slug.
    async fn find_obstacles(&self, plan: &mut Plan<'_>) -> Result<(), Problem> {
        let (resource, model) = (plan.resource, plan.resource.model);
        let Some(after) = &plan.after else {
            return Ok(());
        };
        let ends = ["start_address", "end_address", "vrf"];
        let (obstacles, argument, fault): (Vec<Record>, _, _) = if model.path == TAG.path {
            let slug = plan.changes.text("slug");
            let slugs = (!slug.is_empty()).then(|| slug.to_owned());
            let mut tags = self
                .api
                .any_of(model, "slug", slugs.into_iter().collect())
                .await?;
            tags.retain(|tag| tag.fields.text("slug") == slug);
            (tags, "slug", "has the same slug")
        } else if matches!(resource.uniqueness, Uniqueness::RangeInVrf)
            && ends.iter().any(|name| plan.changes.0.contains_key(*name))
            && !ends.iter().any(|name| plan.is_open(name))
            && plan.comparison.first_error().is_none()
        {
            let filter: Query = vec![("vrf_id".to_owned(), after.get("vrf").to_string())];
            let key = format!("{} {filter:?}", model.path);
            let ranges = self
                .session
                .once(&key, self.api.list(model, &filter))
                .await?;
            let overlapping = ranges.iter().filter(|range| overlap(&range.fields, after));
            (
                overlapping.cloned().collect(),
                "start_address",
                "overlaps this one",
            )
        } else {
            return Ok(());
        };
        let own = plan.record.as_ref().map(|record| record.id);
        for obstacle in obstacles.iter().filter(|obstacle| Some(obstacle.id) != own) {
            let claim = self.claim(resource, &obstacle.fields);
            let Some(claim) =
                claim.filter(|claim| Some(claim) != self.claim(resource, after).as_ref())
            else {
                continue;
            };
            let problem = Problem::error(format!("{} {fault}", obstacle.title(model)))
                .hint("choose another, or change that one first")
                .at(argument);
            plan.comparison.clashes.push((claim.key.clone(), problem));
            plan.comparison.wanted.push(claim.partial());
        }
        Ok(())
    }
}

fn overlap(one: &Fields, other: &Fields) -> bool {
    let starts_in_time = |one: &Fields, other: &Fields| {
        host(one.text("start_address")) <= host(other.text("end_address"))
    };
    starts_in_time(one, other) && starts_in_time(other, one)
}
