//! What an inventory refers to, and the life that every type must be able to lead.

use super::*;
use underpin_executor::{Presence, Subject};

pub(super) const MACHINES: &str = "virtualization/virtual-machines";

pub(super) struct Estate<'a> {
    pub(super) site: &'a Site,
    /// Of everything here. It also starts the names of this test's custom fields.
    pub(super) name: String,
    pub(super) place: u64,
    pub(super) cluster_type: u64,
    pub(super) cluster: u64,
}

impl<'a> Estate<'a> {
    pub(super) async fn new(site: &'a Site) -> Self {
        let name = format!("ipam_{}", &uuid::Uuid::new_v4().simple().to_string()[..12]);
        let mut estate = Self {
            site,
            name,
            place: 0,
            cluster_type: 0,
            cluster: 0,
        };
        estate.place = estate.add("dcim/sites", json!({})).await;
        estate.cluster_type = estate.add("virtualization/cluster-types", json!({})).await;
        let cluster = json!({"type": estate.cluster_type, "scope_type": "dcim.site", "scope_id": estate.place});
        estate.cluster = estate.add("virtualization/clusters", cluster).await;
        estate
    }

    pub(super) fn clean_up_later(&self, table: &str, filter: String) {
        self.site
            .litter
            .lock()
            .unwrap()
            .push((table.to_owned(), filter));
    }

    pub(super) async fn add(&self, table: &str, body: Json) -> u64 {
        let body = merged(&json!({"name": self.name, "slug": self.name}), body);
        let id = self.site.add(&format!("{table}/"), body).await;
        self.clean_up_later(table, format!("id={id}"));
        id
    }

    pub(super) async fn custom_field(&self, kind: &str, label: &str) -> String {
        let name = format!("{}_{kind}", self.name);
        self.add(
            "extras/custom-fields",
            json!({"name": name, "type": kind, "object_types": [label]}),
        )
        .await;
        name
    }

    pub(super) async fn machine(&self, name: &str) -> u64 {
        self.add(
            MACHINES,
            json!({"name": name, "cluster": self.cluster, "disk": 7000}),
        )
        .await
    }

    pub(super) async fn interface(&self, machine: u64) -> u64 {
        self.site
            .add(
                "virtualization/interfaces/",
                json!({"virtual_machine": machine, "name": "eth0"}),
            )
            .await
    }

    /// The objects that the queries find, without what changes by itself.
    async fn snapshot(&self, queries: &[(&str, String)]) -> Vec<Json> {
        let mut objects = Vec::new();
        for (table, filter) in queries {
            objects.extend(self.site.list(table, filter).await);
        }
        for object in objects.iter_mut().filter_map(Json::as_object_mut) {
            object.retain(|name, _| name != "last_updated" && name != "config_context");
            if let Some(Json::Object(custom)) = object.get_mut("custom_fields") {
                custom.retain(|name, _| name.starts_with(&self.name));
            }
        }
        objects
    }

    /// Cuts a step after its first write and undoes it, then does so again but lets it finish first.
    async fn undo_after_cut(
        &self,
        operation: Operation,
        subject: &Subject,
        watched: &[(&str, String)],
    ) {
        let (kit, before) = (&self.site.kit, self.snapshot(watched).await);
        let plan = kit.plan(subject).await;
        assert_eq!(plan.first_error(), None);
        for resumes in [false, true] {
            let mut step = Step::new(operation, subject, &plan);
            kit.cut_after(1);
            kit.run(&mut step).await.unwrap_err();
            assert!(kit.was_cut());
            if resumes {
                kit.run(&mut step).await.unwrap();
                assert_ne!(self.snapshot(watched).await, before);
            }
            kit.undo(&mut step).await.unwrap();
            assert_eq!(self.snapshot(watched).await, before, "{operation:?}");
        }
    }

    /// Creates, imports, updates, replaces and deletes, and undoes each step that can be undone.
    /// NetBox must show `shown` after the update, in the first object that is watched.
    pub(super) async fn live(
        &self,
        type_name: &str,
        watched: &[(&str, String)],
        [first, second]: [Json; 2],
        shown: Json,
    ) {
        let (site, kit, address) = (self.site, &self.site.kit, &format!("{type_name}.this"));
        let at_first = self.snapshot(&watched[..1]).await;
        self.undo_after_cut(
            Operation::Create,
            &kit.subject(address, None, Some(first.clone())),
            watched,
        )
        .await;
        let made = site.apply(address, None, first.clone()).await;

        let imported = kit
            .import(type_name, text(&made, "id"), first.clone())
            .await
            .unwrap();
        assert_eq!(
            site.plan(address, Some(&imported), first).await.action,
            Action::None
        );

        self.undo_after_cut(
            Operation::Update,
            &kit.subject(address, Some(&made), Some(second.clone())),
            watched,
        )
        .await;
        let updated = site.apply(address, Some(&made), second.clone()).await;
        assert_eq!(text(&updated, "id"), text(&made, "id"));
        self.assert_shown(watched, &shown).await;

        let mut replacement = kit.subject(address, Some(&updated), Some(second));
        replacement.force_replace = true;
        let plan = kit.plan(&replacement).await;
        assert_eq!((plan.action, &plan.clashes[..]), (Action::Replace, &[][..]));
        if plan
            .work
            .iter()
            .any(|work| work.operation == Operation::Park)
        {
            self.undo_after_cut(Operation::Park, &replacement, watched)
                .await;
        }
        let successor = kit.apply(&replacement).await.unwrap().unwrap();
        self.assert_shown(watched, &shown).await;

        let removal = kit.subject(address, Some(&successor), None);
        assert_eq!(kit.apply(&removal).await.unwrap(), None);
        assert_eq!(self.snapshot(&watched[..1]).await, at_first);
        assert_eq!(kit.plan(&removal).await.presence, Presence::Absent);
    }

    async fn assert_shown(&self, watched: &[(&str, String)], shown: &Json) {
        let objects = self.snapshot(&watched[..1]).await;
        assert_eq!(objects.len(), 1);
        for (pointer, expected) in shown.as_object().unwrap() {
            assert_eq!(
                objects[0].pointer(&format!("/{pointer}")),
                Some(expected),
                "{pointer}"
            );
        }
    }
}

pub(super) fn merged(base: &Json, changes: Json) -> Json {
    let entries = base
        .as_object()
        .unwrap()
        .iter()
        .chain(changes.as_object().unwrap());
    Json::Object(
        entries
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect(),
    )
}
