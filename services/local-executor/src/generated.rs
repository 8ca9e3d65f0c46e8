//! Manages values that are drawn once and then exist only in state.

use crate::kind::{Kind, merged, unsupported};
use crate::{BATCH_SIZE, blocking, random, time};
use underpin_executor::{
    Action, Comparison, Done, Failure, Job, Object, Operation, Outcome, Problem, Session, Subject,
    Target, Task, Tombstone, Work, async_trait,
};
use underpin_values::Value;

pub(crate) struct Generator {
    pub(crate) kind: Kind,
    /// The computed attributes for a completed configuration that passed its check.
    pub(crate) draw: fn(&Value) -> Result<Value, Problem>,
    /// The attributes that an id stands for.
    pub(crate) import: fn(&str) -> Result<Value, Problem>,
}

fn generator(type_name: &str) -> Result<&'static Generator, Problem> {
    let mut all = random::GENERATORS.iter().chain(&time::GENERATORS);
    all.find(|generator| generator.kind.name == type_name)
        .ok_or_else(|| unsupported(type_name))
}

pub(crate) fn compare(subject: &Subject) -> Comparison {
    use Operation::{Create, Delete, Update};
    let mut comparison = match generator(&subject.type_name) {
        Ok(generator) => generator.kind.compare(subject),
        Err(problem) => return Comparison::refused(problem),
    };
    let operations: &[_] = match comparison.action {
        Action::Create => &[Create],
        Action::Update => &[Update],
        Action::Replace => &[Create, Delete],
        Action::Delete => &[Delete],
        Action::None | Action::Read => &[],
    };
    // In a batch, a short sleep would end with the longest.
    let work = |&operation: &Operation| match subject.type_name.as_str() {
        time::SLEEP => Work::new(operation),
        _ => Work::new(operation).batched("generated", BATCH_SIZE),
    };
    comparison.work = operations.iter().map(work).collect();
    comparison
}

pub(crate) struct Generated;

#[async_trait]
impl Target for Generated {
    fn endpoint(&self) -> String {
        "state".to_owned()
    }

    async fn compare(&self, _: &Session, subjects: &[Subject]) -> Result<Vec<Comparison>, Problem> {
        Ok(subjects.iter().map(compare).collect())
    }

    async fn import(&self, type_name: &str, id: &str, _: &Value) -> Result<Object, Problem> {
        let (generator, id) = (generator(type_name)?, id.to_owned());
        let imported = blocking(move || (generator.import)(&id)).await?;
        let attributes = merged(&(generator.kind.schema)().empty_value(), &imported);
        Ok(Object::new((generator.kind.complete)(&attributes)))
    }

    async fn run(&self, job: &Job) -> Vec<Outcome> {
        if job.operation == Operation::Create && !job.undo {
            let created = create(job).await;
            return created.unwrap_or_else(|failure| vec![Err(failure); job.tasks.len()]);
        }
        let mut outcomes = Vec::new();
        for task in &job.tasks {
            outcomes.push(change(job, task).await);
        }
        outcomes
    }

    async fn sweep(&self, _: &Tombstone) -> Result<Vec<String>, Problem> {
        Ok(Vec::new())
    }
}

/// Journals what was drawn before anyone hears of it, so that every attempt answers the same.
async fn create(job: &Job) -> Result<Vec<Outcome>, Failure> {
    let (mut outcomes, mut progress) = (Vec::new(), Vec::new());
    for task in &job.tasks {
        let outcome = drawn(task).await.and_then(|drawn| {
            let attributes = attributes(task, &drawn)?;
            progress.push((task, drawn));
            Ok(Done::with(Object::new(attributes)))
        });
        outcomes.push(outcome.map_err(Failure::from));
    }
    job.checkpoint(&progress).await?;
    Ok(outcomes)
}

async fn drawn(task: &Task) -> Result<serde_json::Value, Problem> {
    if let Some(saved) = task.saved()? {
        return Ok(saved);
    }
    let generator = generator(&task.type_name)?;
    let config = (generator.kind.complete)(&task.config);
    (generator.kind.check)(&config)?;
    time::sleep(&config, "create_duration").await?;
    let drawn = blocking(move || (generator.draw)(&config)).await?;
    drawn.to_json().map_err(|_| unreadable())
}

fn attributes(task: &Task, drawn: &serde_json::Value) -> Result<Value, Problem> {
    let kind = &generator(&task.type_name)?.kind;
    let attributes = kind.updated(&Value::from_json(drawn), &task.config);
    let ty = (kind.schema)().implied_type();
    attributes.convert(&ty).map_err(|_| unreadable())
}

fn unreadable() -> Problem {
    Problem::error("the generated value does not fit its type")
        .hint("this is a bug in Underpin; please report it")
}

async fn change(job: &Job, task: &Task) -> Outcome {
    let attributes = match (job.operation, job.undo) {
        (Operation::Create, true) | (Operation::Delete, false) => {
            if let Some(object) = &task.object {
                time::sleep(&object.attributes, "destroy_duration").await?;
            }
            return Ok(Done::gone());
        }
        (Operation::Update, false) => {
            let stored = &task.stored()?.attributes;
            let wanted = task.ignored.overlay(&task.config, stored);
            generator(&task.type_name)?.kind.updated(stored, &wanted)
        }
        _ => task.stored()?.attributes.clone(),
    };
    Ok(Done::with(Object::new(attributes)))
}
