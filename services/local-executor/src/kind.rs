//! Plans the types that have only flat arguments, and compute the rest once, when they are made.

use underpin_executor::{Action, Comparison, Difference, Impact, Presence, Problem, Subject};
use underpin_values::{Schema, Value};

pub(crate) struct Kind {
    pub(crate) name: &'static str,
    pub(crate) schema: fn() -> Schema,
    /// Fills in defaults, and whatever else a plan can foresee.
    pub(crate) complete: fn(&Value) -> Value,
    /// Refuses a completed configuration for what is known of it.
    pub(crate) check: fn(&Value) -> Result<(), Problem>,
    /// What a change of one argument from one value to another takes.
    pub(crate) impact: fn(&str, &Value, &Value) -> Impact,
}

impl Kind {
    /// Without defaults or rules, and replaced by any change.
    pub(crate) const fn new(name: &'static str, schema: fn() -> Schema) -> Self {
        Self {
            name,
            schema,
            complete: Value::clone,
            check: |_| Ok(()),
            impact: |_, _, _| Impact::Replace,
        }
    }

    /// All of a comparison but its work. The stored object is taken as live.
    pub(crate) fn compare(&self, subject: &Subject) -> Comparison {
        let mut comparison = Comparison {
            live: subject.stored.clone(),
            ..Comparison::default()
        };
        if subject.stored.is_some() {
            comparison.presence = Presence::Present;
        }
        let Some(config) = &subject.config else {
            if subject.stored.is_some() {
                comparison.action = Action::Delete;
            }
            return comparison;
        };
        let completed = (self.complete)(config);
        if let Err(problem) = (self.check)(&completed) {
            return Comparison::refused(problem);
        }
        comparison.planned = self.successor(&completed);
        let Some(live) = &mut comparison.live else {
            comparison.action = Action::Create;
            return comparison;
        };
        // A state of an older provider lacks the arguments that came later.
        let before = (self.complete)(&live.attributes);
        let after = self.updated(&before, &subject.ignored.overlay(config, &before));
        comparison.differences = self.differences(&before, &after);
        let impacts = comparison.differences.iter().map(|each| each.impact);
        let worst = impacts.max();
        if subject.force_replace || worst == Some(Impact::Replace) {
            comparison.action = Action::Replace;
        } else if worst.is_some() {
            comparison.action = Action::Update;
            comparison.planned = after;
        } else {
            // The same data, but what is sensitive in it may have changed.
            live.attributes = after;
        }
        comparison
    }

    /// The arguments of `config` with what was computed for `stored`.
    pub(crate) fn updated(&self, stored: &Value, config: &Value) -> Value {
        let completed = (self.complete)(config);
        self.fill_computed(&completed, |name, _| stored.get(name).clone())
    }

    fn successor(&self, completed: &Value) -> Value {
        self.fill_computed(completed, |_, unknown| unknown)
    }

    fn fill_computed(&self, config: &Value, fill: impl Fn(&str, Value) -> Value) -> Value {
        let attributes = (self.schema)().attributes.into_iter();
        Value::object(attributes.map(|(name, attribute)| {
            let value = match config.get(&name) {
                own if !own.is_null() => own.clone(),
                _ if attribute.computed => fill(&name, Value::unknown(attribute.ty)),
                _ => Value::null(attribute.ty),
            };
            (name, value)
        }))
    }

    fn differences(&self, before: &Value, after: &Value) -> Vec<Difference> {
        let attributes = (self.schema)().attributes.into_iter();
        let arguments = attributes.filter(|(_, each)| each.required || each.optional);
        let difference = |(name, _): (String, _)| {
            let (before, after) = (before.get(&name), after.get(&name));
            let is_same = before.is_null() && after.is_null() || before.same_data(after);
            (!is_same).then(|| Difference {
                impact: (self.impact)(&name, before, after),
                argument: name,
                before: before.clone(),
                after: after.clone(),
                drift: false,
            })
        };
        arguments.filter_map(difference).collect()
    }
}

pub(crate) fn with_default(config: &Value, name: &str, default: impl Into<Value>) -> Value {
    match config.get(name).is_null() {
        true => config.with(name, default),
        false => config.clone(),
    }
}

/// `base` with all entries of `more`.
pub(crate) fn merged(base: &Value, more: &Value) -> Value {
    let entries = more.entries().iter();
    entries.fold(base.clone(), |base, (name, value)| base.with(name, value))
}

pub(crate) fn unsupported(type_name: &str) -> Problem {
    Problem::error(format!("this release does not support `{type_name}`"))
}
