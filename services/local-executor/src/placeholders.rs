//! The resources that only hold what the files say: `terraform_data` and `null_resource`.

use crate::BATCH_SIZE;
use underpin_executor::{
    Action, Comparison, Dialect, Difference, Done, Impact, Job, Moved, Object, Operation, Outcome,
    Presence, Problem, Session, Subject, Target, Task, Tombstone, Work, async_trait,
};
use underpin_values::{Schema, Type, Value};

const TERRAFORM_DATA: &str = "terraform_data";
const NULL_RESOURCE: &str = "null_resource";

pub(crate) fn dialects() -> [Dialect; 2] {
    let dialect = |name, source, type_name| {
        Dialect::new(name)
            .source(source)
            .resource(type_name, schema(type_name))
    };
    [
        dialect("builtin", "terraform/builtin", TERRAFORM_DATA),
        dialect("null", "hashicorp/null", NULL_RESOURCE),
    ]
}

pub(crate) struct Placeholders;

#[async_trait]
impl Target for Placeholders {
    fn endpoint(&self) -> String {
        "state".to_owned()
    }

    async fn compare(&self, _: &Session, subjects: &[Subject]) -> Result<Vec<Comparison>, Problem> {
        Ok(subjects.iter().map(compare).collect())
    }

    /// There is nothing to read, so the configuration is taken as met.
    async fn import(&self, type_name: &str, id: &str, config: &Value) -> Result<Object, Problem> {
        if !config.is_wholly_known() {
            return Err(
                Problem::error("this cannot be imported while its arguments are unknown")
                    .hint("apply what it depends on first"),
            );
        }
        let empty = schema(type_name).empty_value();
        let config = if config.is_null() { &empty } else { config };
        Ok(Object::new(attributes(type_name, config, id.into())))
    }

    /// A `null_resource` becomes a `terraform_data` with its id and its triggers.
    async fn convert(&self, moved: &Moved) -> Result<Object, Problem> {
        if moved.from_type != NULL_RESOURCE || moved.to_type != TERRAFORM_DATA {
            return Err(moved.refusal());
        }
        let old = &moved.stored.attributes;
        let triggers = old.get("triggers");
        // The files will spell them as an object, which a map does not equal.
        let triggers = triggers.as_entries().map_or(Value::NULL, |entries| {
            Value::object(entries.clone()).marked_if(triggers.is_sensitive())
        });
        let config = schema(TERRAFORM_DATA).empty_value();
        let config = config.with("triggers_replace", triggers);
        let id = old.get("id").clone();
        Ok(Object::new(attributes(TERRAFORM_DATA, &config, id)))
    }

    async fn run(&self, job: &Job) -> Vec<Outcome> {
        job.tasks.iter().map(|task| run(job, task)).collect()
    }

    async fn sweep(&self, _: &Tombstone) -> Result<Vec<String>, Problem> {
        Ok(Vec::new())
    }
}

fn schema(type_name: &str) -> Schema {
    let schema = Schema::new().computed("id", Type::String);
    match type_name {
        TERRAFORM_DATA => schema
            .optional("input", Type::Any)
            .computed("output", Type::Any)
            .optional("triggers_replace", Type::Any),
        _ => schema.optional("triggers", Type::map(Type::String)),
    }
}

fn arguments(type_name: &str) -> &'static [(&'static str, Impact)] {
    match type_name {
        TERRAFORM_DATA => &[
            ("input", Impact::Live),
            ("triggers_replace", Impact::Replace),
        ],
        _ => &[("triggers", Impact::Replace)],
    }
}

fn attributes(type_name: &str, config: &Value, id: Value) -> Value {
    let attributes = config.with("id", id);
    match type_name {
        TERRAFORM_DATA => attributes.with("output", config.get("input")),
        _ => attributes,
    }
}

/// As in Terraform, `output` is unknown until a change has been applied.
fn planned(type_name: &str, config: &Value, id: Value) -> Value {
    let input = config.get("input");
    let planned = attributes(type_name, config, id);
    if type_name != TERRAFORM_DATA || input.is_null() {
        return planned;
    }
    planned.with(
        "output",
        Value::unknown(input.ty()).marked_if(input.contains_sensitive()),
    )
}

pub(crate) fn compare(subject: &Subject) -> Comparison {
    use Operation::{Create, Delete, Update};
    let type_name = subject.type_name.as_str();
    let successor = |config| planned(type_name, config, Value::unknown(Type::String));
    let mut comparison = Comparison {
        live: subject.stored.clone(),
        ..Comparison::default()
    };
    if subject.stored.is_some() {
        comparison.presence = Presence::Present;
    }
    let (action, operations, planned): (_, &[_], _) = match (&subject.stored, &subject.config) {
        (None, None) => (Action::None, &[], Value::NULL),
        (None, Some(config)) => (Action::Create, &[Create], successor(config)),
        (Some(_), None) => (Action::Delete, &[Delete], Value::NULL),
        (Some(stored), Some(config)) => {
            let wanted = subject.ignored.overlay(config, &stored.attributes);
            comparison.differences = differences(type_name, &stored.attributes, &wanted);
            let id = stored.attributes.get("id").clone();
            let worst = comparison
                .differences
                .iter()
                .map(|difference| difference.impact)
                .max();
            if subject.force_replace || worst == Some(Impact::Replace) {
                (Action::Replace, &[Create, Delete], successor(config))
            } else if worst.is_some() {
                (Action::Update, &[Update], planned(type_name, &wanted, id))
            } else {
                // The same data, but what is sensitive in it may have changed.
                comparison.live = Some(Object::new(attributes(type_name, &wanted, id)));
                (Action::None, &[], Value::NULL)
            }
        }
    };
    let work = |operation: &Operation| Work::new(*operation).batched("local", BATCH_SIZE);
    Comparison {
        action,
        planned,
        work: operations.iter().map(work).collect(),
        ..comparison
    }
}

fn differences(type_name: &str, stored: &Value, wanted: &Value) -> Vec<Difference> {
    let differences = arguments(type_name)
        .iter()
        .map(|&(name, impact)| Difference {
            argument: name.to_owned(),
            before: stored.get(name).clone(),
            after: wanted.get(name).clone(),
            impact,
            drift: false,
        });
    differences
        .filter(|difference| !difference.before.same_data(&difference.after))
        .collect()
}

fn run(job: &Job, task: &Task) -> Outcome {
    let type_name = task.type_name.as_str();
    let attributes = match (job.operation, job.undo) {
        (Operation::Create, false) => attributes(type_name, &task.config, new_id(type_name).into()),
        (Operation::Update, false) => {
            let stored = &task.stored()?.attributes;
            let wanted = task.ignored.overlay(&task.config, stored);
            attributes(type_name, &wanted, stored.get("id").clone())
        }
        (Operation::Create, true) | (Operation::Delete, false) => return Ok(Done::gone()),
        _ => task.stored()?.attributes.clone(),
    };
    Ok(Done::with(Object::new(attributes)))
}

fn new_id(type_name: &str) -> String {
    match type_name {
        TERRAFORM_DATA => uuid::Uuid::new_v4().to_string(),
        _ => (rand::random::<u64>() >> 1).to_string(),
    }
}
