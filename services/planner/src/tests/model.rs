//! A small executor. A `model_thing` has a unique name, which cannot change, and a size, which can.

use std::collections::BTreeMap;

use underpin_proto as pb;
use underpin_proto::comparison::Presence;
use underpin_proto::{Action, Operation};
use underpin_values::{Path, Schema, Type, Value};

#[derive(Default)]
pub(super) struct Model {
    /// The attributes of what exists, by name.
    pub(super) things: BTreeMap<String, Value>,
    pub(super) offline: bool,
    /// The addresses in each request.
    pub(super) requests: Vec<String>,
}

pub(super) fn value(value: &Option<pb::Value>) -> Value {
    crate::diagnostics::decode(value.as_ref()).unwrap()
}

pub(super) fn describe() -> pb::DescribeReply {
    let thing = Schema::new()
        .required("name", Type::String)
        .optional("size", Type::Number)
        .optional("note", Type::String)
        .optional("password", Type::String)
        .sensitive("password")
        .computed("id", Type::String);
    let lookup = Schema::new()
        .required("name", Type::String)
        .computed("id", Type::String);
    let settings = Schema::new()
        .optional("endpoint", Type::String)
        .optional("ca_file", Type::String);
    let dialect = |major: u32| pb::Dialect {
        name: format!("v{major}"),
        sources: vec!["hashicorp/model".to_owned()],
        from_version: format!("{major}.0.0"),
        until_version: format!("{}.0.0", major + 1),
        settings: Some((&settings).into()),
        variables: vec!["MODEL_CA".to_owned()],
        file_settings: vec![pb::dialect::FileSetting {
            attribute: "ca_file".to_owned(),
            variable: "MODEL_CA".to_owned(),
        }],
        resources: [("model_thing".to_owned(), (&thing).into())].into(),
        data_sources: [("model_lookup".to_owned(), (&lookup).into())].into(),
        ..Default::default()
    };
    pb::DescribeReply {
        dialects: vec![dialect(2), dialect(1)],
    }
}

impl Model {
    pub(super) fn compare(&mut self, request: &pb::CompareRequest) -> pb::CompareReply {
        let addresses: Vec<_> = request
            .items
            .iter()
            .map(|item| item.address.as_str())
            .collect();
        self.requests.push(addresses.join(" "));
        if self.offline {
            return pb::CompareReply {
                diagnostics: vec![pb::Diagnostic::error("no route")],
                ..Default::default()
            };
        }
        let comparisons = request
            .items
            .iter()
            .map(|item| self.compare_one(item))
            .collect();
        pb::CompareReply {
            target: "model".to_owned(),
            comparisons,
            diagnostics: Vec::new(),
        }
    }

    fn compare_one(&self, item: &pb::compare_request::Item) -> pb::Comparison {
        let config = value(&item.config);
        let stored = item.stored.as_ref().map(|stored| value(&stored.attributes));
        let live = stored
            .as_ref()
            .and_then(|stored| self.things.get(stored.get("name").as_str()?));
        let differs = |name: &str| {
            !config
                .get(name)
                .same_data(live.unwrap_or(&Value::NULL).get(name))
        };
        let (action, operations): (_, &[_]) = match (live, config.is_null()) {
            (None, true) => (Action::None, &[]),
            (None, false) => (Action::Create, &[Operation::Create]),
            (Some(_), true) => (Action::Delete, &[Operation::Park, Operation::Delete]),
            (Some(_), _) if differs("name") => (
                Action::Replace,
                &[Operation::Park, Operation::Create, Operation::Delete],
            ),
            (Some(_), _) if differs("size") => (Action::Update, &[Operation::Update]),
            (Some(_), _) => (Action::None, &[]),
        };
        let planned = match (action, live) {
            (Action::None | Action::Update, Some(live)) => live.with("size", config.get("size")),
            _ => config.with("id", Value::unknown(Type::String)),
        };
        let claims = |thing: &Value| {
            let claim = |name| pb::Claim {
                key: name,
                description: "the name".to_owned(),
                freed_by_parking: true,
                partial: false,
                ..Default::default()
            };
            Vec::from_iter(thing.get("name").as_str().map(str::to_owned).map(claim))
        };
        let about = |argument, summary| pb::Diagnostic {
            argument: Some((&Path::attribute(argument)).into()),
            ..pb::Diagnostic::error(summary)
        };
        let taken = claims(&config)
            .into_iter()
            .filter(|claim| differs("name") && self.things.contains_key(&claim.key));
        let difference = pb::Difference {
            argument: "size".to_owned(),
            before: live.map(|live| live.get("size").into()),
            after: Some(config.get("size").into()),
            ..Default::default()
        };
        let presence = match (&stored, live) {
            (None, _) => Presence::Unchecked,
            (_, None) => Presence::Absent,
            _ => Presence::Present,
        };
        pb::Comparison {
            presence: presence.into(),
            live: live
                .zip(item.stored.clone())
                .map(|(live, stored)| pb::Object {
                    attributes: Some(live.into()),
                    ..stored
                }),
            action: action.into(),
            differences: Vec::from_iter((action == Action::Update).then_some(difference)),
            planned: Some((&planned).into()),
            work: operations
                .iter()
                .map(|each| pb::Work {
                    operation: (*each).into(),
                    ..Default::default()
                })
                .collect(),
            held: live.map(claims).unwrap_or_default(),
            wanted: claims(&config),
            clashes: taken
                .map(|claim| pb::Clash {
                    claim_key: claim.key,
                    diagnostic: Some(about("name", "the name is taken")),
                })
                .collect(),
            diagnostics: Vec::from_iter(
                (config.get("size").as_i64() == Some(0)).then(|| about("size", "too small")),
            ),
            ..Default::default()
        }
    }

    pub(super) fn read(&mut self, request: &pb::ReadDataRequest) -> pb::ReadDataReply {
        let read = |item: &pb::read_data_request::Item| {
            self.requests.push(item.address.clone());
            let config = value(&item.config);
            match config
                .get("name")
                .as_str()
                .and_then(|name| self.things.get(name))
            {
                Some(thing) => pb::read_data_reply::Item {
                    attributes: Some((&config.with("id", thing.get("id"))).into()),
                    diagnostics: Vec::new(),
                },
                None => pb::read_data_reply::Item {
                    attributes: None,
                    diagnostics: vec![pb::Diagnostic::error("no such thing")],
                },
            }
        };
        pb::ReadDataReply {
            items: request.items.iter().map(read).collect(),
            ..Default::default()
        }
    }

    pub(super) fn sweep(&mut self, request: &pb::SweepRequest) -> pb::SweepReply {
        if self.offline {
            return pb::SweepReply {
                removed: Vec::new(),
                diagnostics: vec![pb::Diagnostic::error("no route")],
            };
        }
        let removed = self
            .things
            .remove_entry(&request.tombstone.as_ref().unwrap().marker);
        pb::SweepReply {
            removed: Vec::from_iter(removed.map(|(name, _)| name)),
            diagnostics: Vec::new(),
        }
    }
}
