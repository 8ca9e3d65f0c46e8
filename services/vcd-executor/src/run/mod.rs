//! Making and undoing changes.
//!
//! Every operation journals what its undo needs before its first write, and decides each write
//! from what it has just read. So any attempt can take over from any other.

mod change;
mod create;

pub(crate) use create::sweep;

use futures::future::join_all;
use tokio::sync::Semaphore;
use underpin_executor::{Done, Failure, Job, Operation, Outcome, Problem, Task};
use underpin_values::Value;

use crate::Cloud;
use crate::api::{Place, Result, Vdc, Writer};
use crate::kinds::{self, Kind};
use crate::model::{Fields, Role, argument_of, plain};
use crate::record::Record;

/// How many objects of one job are worked on at once.
const WIDTH: usize = 8;

pub(crate) async fn perform(cloud: &Cloud, job: &Job) -> Vec<Outcome> {
    // Steps whose vApp was unknown at the time of the plan share a job, wherever they turn out to be.
    let mut groups: Vec<(Destination, Vec<usize>)> = Vec::new();
    let mut outcomes: Vec<Outcome> = vec![Ok(Done::gone()); job.tasks.len()];
    for (index, task) in job.tasks.iter().enumerate() {
        match Destination::of(cloud, job, task) {
            Err(problem) => outcomes[index] = Err(problem.into()),
            Ok(None) => {}
            Ok(Some(destination)) => {
                match groups.iter_mut().find(|(known, _)| *known == destination) {
                    Some((_, members)) => members.push(index),
                    None => groups.push((destination, vec![index])),
                }
            }
        }
    }
    for (destination, members) in groups {
        let tasks: Vec<_> = members.iter().map(|index| &job.tasks[*index]).collect();
        let done = perform_at(cloud, job, &destination, &tasks).await;
        let done = done.unwrap_or_else(|error| vec![Err(error); tasks.len()]);
        for (index, outcome) in members.into_iter().zip(done) {
            outcomes[index] = outcome.map_err(Failure::from);
        }
    }
    outcomes
}

#[derive(PartialEq)]
struct Destination {
    type_name: String,
    place: Place,
    vapp: String,
}

impl Destination {
    /// `None` for the undo of a create that wrote nothing.
    fn of(cloud: &Cloud, job: &Job, task: &Task) -> std::result::Result<Option<Self>, Problem> {
        let place = match (job.operation, job.undo) {
            (Operation::Create, false) => Some(cloud.place(&task.config)?),
            (Operation::Create, true) => task.saved::<create::Intent>()?.map(|intent| intent.place),
            _ => Some(Record::of(cloud, task.stored()?)?.place),
        };
        Ok(place.map(|place| Self {
            type_name: task.type_name.clone(),
            place,
            vapp: plain(task.config.get("vapp_name")),
        }))
    }
}

async fn perform_at(
    cloud: &Cloud,
    job: &Job,
    destination: &Destination,
    tasks: &[&Task],
) -> Result<Vec<Result<Done>>> {
    let kind = kinds::named(&destination.type_name)?;
    let vdc = &Vdc::open(&cloud.client, &destination.place).await?;
    if job.operation == Operation::Create && !job.undo {
        // The tasks of a job share one lease.
        let writer = Writer {
            vdc,
            task: tasks.first().copied(),
        };
        return create::create(kind, writer, job, tasks).await;
    }
    let mut steps = Vec::new();
    for &task in tasks {
        let writer = Writer {
            vdc,
            task: Some(task),
        };
        steps.push(async move {
            if job.operation == Operation::Create {
                return create::undo(kind, writer, task).await;
            }
            let stored = task.stored()?;
            let record = Record::of(cloud, stored)?
                .completed(kind, vdc, stored)
                .await?;
            let step = change::Step {
                kind,
                writer,
                task,
                record,
            };
            match (job.operation, job.undo) {
                (Operation::Update, false) => step.update().await,
                (Operation::Park, false) => step.park().await,
                (Operation::Update | Operation::Park, true) => step.undo().await,
                (Operation::Finish, false) => step.finish().await,
                (Operation::Delete, false) => step.delete().await,
                (operation, _) => {
                    Err(Problem::error(format!("{operation:?} cannot be undone")).into())
                }
            }
        });
    }
    Ok(side_by_side(steps).await)
}

async fn side_by_side<F: Future>(steps: Vec<F>) -> Vec<F::Output> {
    let turns = &Semaphore::new(WIDTH);
    let in_turn = |step| async move {
        let _turn = turns.acquire().await;
        F::into_future(step).await
    };
    join_all(steps.into_iter().map(in_turn)).await
}

/// A task can succeed without doing all that it was asked, which would be a change in every plan.
fn verify(kind: &dyn Kind, goal: &Fields, attributes: &Value) -> Result<()> {
    let arguments = kind.arguments();
    let is_shown = |field: &str, wanted: &Value| {
        let role = argument_of(arguments, field).map(|argument| argument.role_of(field));
        matches!(role, Some(Role::Setting | Role::Growing)) && !wanted.is_null()
    };
    let unmet = goal
        .only(is_shown)
        .unmet_by(&Fields::of(arguments, attributes));
    match unmet
        .0
        .keys()
        .next()
        .map(|field| crate::model::spelling(arguments, field))
    {
        None => Ok(()),
        Some(path) => Err(Problem::error(format!(
            "Cloud Director accepted `{path}`, but did not apply it"
        ))
        .hint("look for a policy or a limit that overrides it")
        .at_path(path)
        .into()),
    }
}
