//! What a plan has found out about one instance or old object, from its executor's answer.

use underpin_language::{Ignore, Instance, InstanceAddress, Location, Mode};
use underpin_proto as pb;
use underpin_proto::Action;
use underpin_proto::comparison::Presence;
use underpin_values::{Path, Schema, Value};

use super::stored::StoredObject;
use super::subject::Subject;
use crate::diagnostics::{self, any_error, decode, malformed};

pub(super) struct Finding {
    pub(super) address: String,
    /// Its action may be none.
    pub(super) change: pb::Change,
    /// As it is in state.
    pub(super) stored: Option<pb::Resource>,
    pub(super) differences: Vec<pb::Difference>,
    /// What the files say, with every secret marked. Null for an object that is to go.
    pub(super) arguments: Value,
    /// What references to it read.
    pub(super) attributes: Value,
}

/// A finding in the making.
pub(super) struct Inquiry {
    pub(super) address: InstanceAddress,
    /// `None` for an object that is to go.
    pub(super) instance: Option<Instance>,
    pub(super) finding: Finding,
    pub(super) subject: Subject,
    pub(super) diagnostics: Vec<pb::Diagnostic>,
    /// Its provider could not be asked, which has been reported once for all.
    pub(super) unanswered: bool,
}

/// A provider configuration, and its place in the plan.
#[derive(Clone, Copy)]
pub(super) struct Via<'a> {
    pub(super) index: u32,
    pub(super) provider: &'a pb::Provider,
    pub(super) is_known: bool,
}

impl Finding {
    /// Adds the address, and the block's location unless there is a better one.
    pub(super) fn about(&self, mut diagnostic: pb::Diagnostic) -> pb::Diagnostic {
        diagnostic.address.clone_from(&self.address);
        diagnostic.location = diagnostic.location.or_else(|| self.change.location.clone());
        diagnostic
    }

    /// Adds what the commit must store for it although no step does.
    pub(super) fn refresh(&self, refresh: &mut pb::StateChange) {
        let (Some(stored), change) = (&self.stored, &self.change) else {
            return;
        };
        let moved = stored.address() != self.address;
        let Some(before) = &change.before else {
            // It has vanished. A create at the same address takes its place in state.
            if moved || change.action() == Action::None {
                refresh.remove.extend(stored.key.clone());
            }
            return;
        };
        let (Action::None, Some(after)) = (change.action(), &change.after) else {
            return;
        };
        let mut object = before.object.clone().unwrap_or_default();
        // Ignored arguments can be unknown, and state holds nothing unknown.
        object.declared = match &stored.object {
            Some(stored) if change.deferred => stored.declared.clone(),
            _ => change.config.clone(),
        };
        let refreshed = pb::Resource {
            object: Some(object),
            ..after.clone()
        };
        if refreshed != *stored {
            refresh.remove.extend(stored.key.clone().filter(|_| moved));
            refresh.put.push(refreshed);
        }
    }
}

impl Inquiry {
    /// `stored_dependencies` name managed resources only, since state holds no data sources.
    pub(super) fn declared(
        instance: Instance,
        stored: Option<pb::Resource>,
        via: Via,
        stored_dependencies: Vec<String>,
    ) -> Self {
        let mut inquiry = Self::new(instance.address.clone(), stored, via);
        let change = &mut inquiry.finding.change;
        change.after = Some(pb::Resource {
            key: Some(pb::ResourceKey {
                address: inquiry.finding.address.clone(),
                deposed: String::new(),
            }),
            r#type: instance.address.type_name().to_owned(),
            provider: via.provider.address.clone(),
            executor: via.provider.executor.clone(),
            dialect: via.provider.dialect.clone(),
            depends_on: stored_dependencies,
            ..Default::default()
        });
        change.config = Some((&instance.config).into());
        change.ignored = Some(match &instance.lifecycle.ignore_changes {
            Ignore::All => pb::Ignored {
                all: true,
                paths: Vec::new(),
            },
            Ignore::Paths(paths) => pb::Ignored {
                all: false,
                paths: paths.iter().map(Into::into).collect(),
            },
        });
        change.deferred = !via.is_known || !instance.config.is_wholly_known();
        change.location = Some(locate(&instance, &Path::new()));
        inquiry.subject.depends_on = instance
            .depends_on
            .iter()
            .map(ToString::to_string)
            .collect();
        inquiry.subject.create_before_destroy = instance.lifecycle.create_before_destroy;
        inquiry.instance = Some(instance);
        inquiry
    }

    pub(super) fn leaving(object: StoredObject, via: Via) -> Self {
        Self::new(object.address, Some(object.resource), via)
    }

    fn new(address: InstanceAddress, stored: Option<pb::Resource>, via: Via) -> Self {
        let subject = Subject {
            address: address.to_string(),
            resource: address.resource().to_string(),
            depended_on: stored
                .iter()
                .flat_map(|stored| stored.depends_on.clone())
                .collect(),
            ..Subject::default()
        };
        let finding = Finding {
            address: subject.address.clone(),
            change: pb::Change {
                provider: via.index,
                ..Default::default()
            },
            stored,
            differences: Vec::new(),
            arguments: Value::NULL,
            attributes: Value::UNKNOWN,
        };
        Self {
            address,
            instance: None,
            finding,
            subject,
            diagnostics: Vec::new(),
            unanswered: false,
        }
    }

    pub(super) fn is_data(&self) -> bool {
        self.address.mode() == Mode::Data
    }

    pub(super) fn failed(&self) -> bool {
        self.unanswered || any_error(&self.diagnostics)
    }

    pub(super) fn to_compare(&self) -> pb::compare_request::Item {
        pb::compare_request::Item {
            address: self.finding.address.clone(),
            r#type: self.address.type_name().to_owned(),
            stored: self
                .finding
                .stored
                .as_ref()
                .and_then(|stored| stored.object.clone()),
            config: self.finding.change.config.clone(),
            ignored: self.finding.change.ignored.clone(),
            force_replace: false,
        }
    }

    pub(super) fn to_read(&self) -> pb::read_data_request::Item {
        pb::read_data_request::Item {
            address: self.finding.address.clone(),
            r#type: self.address.type_name().to_owned(),
            config: self.finding.change.config.clone(),
        }
    }

    pub(super) fn read(&mut self, item: pb::read_data_reply::Item) {
        self.report(item.diagnostics);
        self.learn(item.attributes.as_ref());
    }

    /// Leaves a data source to the run.
    pub(super) fn defer(&mut self, schema: Option<&Schema>) {
        self.act(Action::Read);
        self.subject.offered = vec![pb::Work {
            operation: pb::Operation::Read.into(),
            ..Default::default()
        }];
        if let (Some(instance), Some(schema)) = (&self.instance, schema) {
            self.finding.attributes = unread(&instance.config, schema);
        }
    }

    pub(super) fn compared(&mut self, comparison: pb::Comparison) {
        let presence = comparison.presence();
        self.act(comparison.action());
        self.finding.change.impact = comparison.impact;
        self.report(comparison.diagnostics);
        self.learn(comparison.planned.as_ref());
        self.finding.differences = comparison.differences;
        if !matches!(presence, Presence::Absent | Presence::Foreign) {
            self.finding.change.before = self.finding.stored.clone().map(|stored| pb::Resource {
                object: comparison.live.or(stored.object),
                ..stored
            });
        }
        let locate_clash = |clash: pb::Clash| pb::Clash {
            diagnostic: clash.diagnostic.map(|each| self.locate(each)),
            ..clash
        };
        self.subject.clashes = comparison.clashes.into_iter().map(locate_clash).collect();
        self.subject.offered = comparison.work;
        self.subject.held = comparison.held;
        self.subject.wanted = comparison.wanted;
        self.subject.cascades_to = comparison.cascades_to;
        if self.diagnostics.is_empty() {
            self.report(self.loss(presence));
        }
        if !self.failed() {
            self.report(self.breach(presence));
        }
    }

    /// Explains a lost object, for an executor that does not.
    fn loss(&self, presence: Presence) -> Option<pb::Diagnostic> {
        match presence {
            Presence::Foreign => Some(
                pb::Diagnostic::warning("its object is gone, and something else now has its id")
                    .with_detail("That one is not ours, and is left alone."),
            ),
            Presence::Absent if self.instance.is_some() => Some(pb::Diagnostic::note(
                "its object was deleted outside Underpin",
            )),
            _ => None,
        }
    }

    /// What is wrong with an answer that names no problem of its own.
    fn breach(&self, presence: Presence) -> Option<pb::Diagnostic> {
        if presence == Presence::Unreachable {
            let problem = pb::Diagnostic::error("its target cannot say whether it exists");
            return Some(problem.with_hint("try again once the target answers"));
        }
        let action = self.subject.action;
        let fits = match (
            self.instance.is_some(),
            self.finding.change.before.is_some(),
        ) {
            (true, true) => matches!(action, Action::None | Action::Update | Action::Replace),
            (true, false) => action == Action::Create,
            (false, true) => action == Action::Delete,
            (false, false) => action == Action::None,
        };
        let flaw = match self.subject.missing_operation() {
            _ if !fits => format!("{} does not fit the object.", action.as_str_name()),
            Some(operation) => format!("It offers no {}.", operation.as_str_name()),
            None => return None,
        };
        Some(malformed("the executor's comparison", flaw))
    }

    pub(super) fn report(&mut self, diagnostics: impl IntoIterator<Item = pb::Diagnostic>) {
        for diagnostic in diagnostics {
            self.diagnostics.push(self.locate(diagnostic));
        }
    }

    fn locate(&self, mut diagnostic: pb::Diagnostic) -> pb::Diagnostic {
        let argument = diagnostic
            .argument
            .as_ref()
            .and_then(|path| Path::try_from(path).ok());
        if let (Some(instance), Some(argument)) = (&self.instance, argument) {
            diagnostic.location = Some(locate(instance, &argument));
        }
        self.finding.about(diagnostic)
    }

    fn act(&mut self, action: Action) {
        self.subject.action = action;
        self.finding.change.set_action(action);
    }

    fn learn(&mut self, attributes: Option<&pb::Value>) {
        match decode(attributes) {
            Ok(attributes) => self.finding.attributes = attributes,
            Err(problem) => self.report([problem]),
        }
    }
}

fn locate(instance: &Instance, argument: &Path) -> pb::Location {
    location_of(
        &instance.locate(argument),
        instance.config.at(argument).unwrap_or(&instance.config),
    )
}

/// The location of `value`, without its text if that could spell out a secret.
pub(super) fn location_of(location: &Location, value: &Value) -> pb::Location {
    if value.contains_sensitive() {
        diagnostics::discreet(location)
    } else {
        diagnostics::location(location)
    }
}

/// A data source before it is read: its arguments, and unknowns for all that the read may fill in.
fn unread(config: &Value, schema: &Schema) -> Value {
    let computed = schema
        .attributes
        .iter()
        .filter(|(name, attribute)| attribute.computed && config.get(name).is_null());
    let attributes = computed.fold(config.clone(), |all, (name, attribute)| {
        all.with(name, Value::unknown(attribute.ty.clone()))
    });
    schema.mark_sensitive(&attributes)
}
