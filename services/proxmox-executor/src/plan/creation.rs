//! Planning a new VM.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use underpin_executor::{Action, Comparison, Operation, Problem, Subject, Work};
use underpin_values::{Path, Type, Value};

use super::privileges::Needs;
use super::survey::Survey;
use super::{claims, preflight};
use crate::api::{Config, Listed, Place, Vm, VmId};
use crate::model::{Baseline, Delta, Field, Kind, Live, Properties, Source, Spec, Volume, Want};
use crate::telmate::Telmate;

/// What the plan found out, for the step that creates the VM.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct CreationPlan {
    /// `None` for a VM that is not cloned.
    pub(crate) route: Option<Route>,
    /// Ids that other VMs of the plan pin.
    pub(crate) spared_ids: BTreeSet<VmId>,
}

/// How a clone gets to its node and storage. What the clone call cannot do is done afterwards.
#[derive(Serialize, Deserialize)]
pub(crate) struct Route {
    pub(crate) source: Place,
    pub(crate) landing_node: String,
    pub(crate) full: bool,
    pub(crate) storage: Option<String>,
}

/// As much of a plan as can be made without the cluster.
pub(crate) fn unconnected(dialect: Telmate, subject: &Subject) -> Comparison {
    subject
        .config
        .as_ref()
        .map(|body| outline(dialect, body).1)
        .unwrap_or_default()
}

fn outline(dialect: Telmate, body: &Value) -> (Spec, Comparison) {
    let (spec, mut problems) = dialect.lower(body);
    if matches!(spec.source, Source::Unstated) {
        problems.push(dialect.no_source());
    }
    let pinned = spec.pinned_id();
    let spec = spec.for_id(pinned);
    let address = match spec.agent_patience {
        Some(_) => Value::unknown(Type::String),
        None => Value::null(Type::String),
    };
    let comparison = Comparison {
        action: Action::Create,
        planned: dialect.attributes(body, &spec, None, &[], address),
        work: vec![Work::new(Operation::Create)],
        problems,
        ..Comparison::default()
    };
    (spec, comparison)
}

/// `predecessor` is the VM that this one replaces.
pub(super) async fn plan(
    survey: &Survey<'_>,
    body: &Value,
    predecessor: Option<VmId>,
) -> Comparison {
    let (spec, mut comparison) = outline(survey.cluster.dialect, body);
    if comparison.first_error().is_none()
        && let Err(problem) = examine(survey, &spec, predecessor, &mut comparison).await
    {
        comparison.problems.push(problem);
    }
    comparison
}

async fn examine(
    survey: &Survey<'_>,
    spec: &Spec,
    predecessor: Option<VmId>,
    comparison: &mut Comparison,
) -> Result<(), Problem> {
    let node = spec.text(&Field::Node);
    if let Some(node) = node {
        preflight::node(survey, node, spec.argument(&Field::Node)).await?;
    }
    let id = match spec.pinned_id() {
        Some(id) => id,
        None => survey.next_id().await?,
    };
    let mut needs = Needs::on_new_vm(id, spec.text(&Field::Pool));
    needs.on_this_vm("VM.Allocate", &Path::new());
    // To take the marker off again.
    needs.on_this_vm("VM.Config.Options", &Path::new());
    if spec.starts {
        needs.on_this_vm("VM.PowerMgmt", &Path::new());
    }

    let mut work = survey.work(Operation::Create);
    let mut plan = CreationPlan {
        route: None,
        spared_ids: survey.cluster.spare_ids([]),
    };
    let mut config = spec.blank_config();
    match (&spec.source, node) {
        (
            Source::Clone {
                name,
                full,
                argument,
            },
            _,
        ) => {
            let at_clone = |problem: Problem| problem.at_path(argument.clone());
            let source = find_source(survey, name, node).await.map_err(at_clone)?;
            let route = route(survey, spec, &source, *full)
                .await
                .map_err(at_clone)?;
            needs.on(&format!("/vms/{}", source.place.id), "VM.Clone", argument);
            let volumes = Volume::all(&source.current).filter(|it| it.is_disk() && !it.is_unused());
            for volume in volumes {
                needs.for_allocating_on(
                    route.storage.as_deref().unwrap_or(volume.storage()),
                    argument,
                );
            }
            if *full || !is_template(&source) {
                // A running source is locked against a second copy.
                let copies = if is_template(&source) { 2 } else { 1 };
                work = work.limited(
                    survey.cluster.key(&format!("source/{}", source.place.id)),
                    copies,
                );
            }
            config = inherited(&source);
            plan.route = Some(route);
        }
        (
            Source::Blank {
                iso: Some((iso, argument)),
            },
            Some(node),
        ) => {
            let storage = iso
                .split_once(':')
                .map_or(iso.as_str(), |(storage, _)| storage);
            preflight::storage(survey, node, storage, "iso", argument).await?;
            needs.on_this_vm("VM.Config.CDROM", argument);
        }
        _ => {}
    }

    let landing_node = plan
        .route
        .as_ref()
        .map(|route| route.landing_node.as_str())
        .or(node);
    let vm = Vm::settled(Place::new(landing_node.unwrap_or_default(), id), config);
    let live = Live {
        vm,
        pool: None,
        ha: Config::new(),
    };
    let delta = Delta::between(&live, spec, Baseline::Creation);
    comparison
        .problems
        .extend(preflight::changes(survey, spec, &live, &delta, &mut needs).await?);
    comparison.problems.extend(needs.unmet(survey).await?);

    if spec.id.declared.is_some() {
        comparison
            .wanted
            .push(claims::id(survey.cluster, spec.pinned_id()));
    }
    comparison
        .wanted
        .extend(claims::of_config(survey.cluster, &delta.config));
    comparison
        .clashes
        .extend(claims::id_clash(survey, spec, predecessor).await?);
    comparison
        .clashes
        .extend(claims::name_clash(survey, spec, predecessor).await?);

    let copies = plan.route.as_ref().is_some_and(|route| route.full);
    let storages = storages_of(spec, &delta.config);
    let work = preflight::limit_storages(survey, work, node, storages, copies).await?;
    comparison.work = vec![work.with_detail(&plan)];
    Ok(())
}

fn is_template(vm: &Vm) -> bool {
    vm.get("template") == Some("1")
}

/// What a clone starts out with, less what would pass for a claim of its own.
fn inherited(source: &Vm) -> Config {
    let mut config = source.current.clone();
    config.retain(|key, _| {
        key != "name" && !key.starts_with("ipconfig") && !key.starts_with("unused")
    });
    for (key, card) in config
        .iter_mut()
        .filter(|(key, _)| Kind::of(key) == Kind::Nic)
    {
        let mut properties = Properties::parse(key, card);
        properties.set("macaddr", None);
        *card = properties.to_string();
    }
    config
}

fn storages_of(spec: &Spec, config: &Config) -> BTreeSet<String> {
    let storage = |volume: Volume| {
        let declared = spec
            .declared(&Field::Storage(volume.slot.clone()))
            .and_then(Want::text);
        declared.unwrap_or(volume.storage()).to_owned()
    };
    Volume::all(config)
        .filter(Volume::is_disk)
        .map(storage)
        .collect()
}

/// The VM of that name, preferring one on the target node, and then a template.
async fn find_source(survey: &Survey<'_>, name: &str, node: Option<&str>) -> Result<Vm, Problem> {
    let guests = survey.guests().await?;
    let vms = guests.iter().filter(|guest| !guest.is_container());
    let named = vms.clone().filter(|vm| vm.name.as_deref() == Some(name));
    let best = named.max_set_by_key(|vm| (Some(vm.node.as_str()) == node, vm.template));
    let places = best.into_iter().filter_map(Listed::place).collect_vec();
    match places.as_slice() {
        [] => {
            let templates = vms
                .filter(|vm| vm.template)
                .filter_map(|vm| vm.name.as_deref());
            let problem = Problem::error(format!("there is no template or VM named {name:?}"));
            Err(problem.hint(preflight::choices("templates", templates, "VM.Audit")))
        }
        // Which of several it will be depends on the node, which is not known yet.
        [place, others @ ..] if others.is_empty() || node.is_none() => {
            Ok(Vm::clone(&*survey.template(place).await?))
        }
        _ => Err(
            Problem::error(format!("more than one VM is named {name:?}"))
                .detail(places.iter().join(", "))
                .hint("rename all but one of them"),
        ),
    }
}

async fn route(
    survey: &Survey<'_>,
    spec: &Spec,
    source: &Vm,
    full: bool,
) -> Result<Route, Problem> {
    let place = &source.place;
    let node = spec.text(&Field::Node).unwrap_or(&place.node);
    let refuse_link = |why: String| {
        let problem = Problem::error(format!("cannot make a linked clone of {place}"));
        Err(problem.detail(why).hint("make a full clone instead"))
    };
    if !full && !is_template(source) {
        return refuse_link("it is not a template".to_owned());
    }
    let mut can_cross = true;
    for volume in Volume::all(&source.current).filter(|volume| !volume.is_unused()) {
        let name = volume.storage();
        let Some(storage) = survey.storage(&place.node, name).await? else {
            continue;
        };
        can_cross &= storage.shared;
        if !full && volume.is_disk() && storage.kind == "lvm" {
            return refuse_link(format!("its storage {name:?} is thick LVM"));
        }
        if !full && volume.is_disk() && !storage.shared && node != place.node {
            return refuse_link(format!("{node} cannot reach its storage {name:?}"));
        }
    }
    let landing_node = if can_cross { node } else { &place.node };
    let storage = match spec.first_storage().filter(|_| full) {
        Some(name) => survey.storage(&place.node, name).await?,
        None => None,
    };
    let storage = storage.filter(|it| it.active && (it.shared || landing_node == place.node));
    Ok(Route {
        source: place.clone(),
        landing_node: landing_node.to_owned(),
        full,
        storage: storage.map(|storage| storage.name),
    })
}
