//! Steps and their undos. All tasks of a job that concern one pool take a single swap.

use super::layout::Layout;
use super::ledger::{self, Ledger, Pool};
use super::schema::{self, Deed, address_attributes, label, name_of, pool_attributes};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;
use underpin_executor::{
    Cells, Done, Failure, Job, Operation, Outcome, Poll, Problem, Task, Tombstone,
};
use underpin_values::Value;

/// A swap is lost only to one that succeeded, so this is reached only if others never pause.
const CONTENTION_PATIENCE: Duration = Duration::from_secs(120);

/// The checkpoint of any step. Without one, it has written nothing.
#[derive(Clone, Serialize, Deserialize)]
struct Begun {
    pool: String,
    /// What an update found.
    layout: Option<Layout>,
    description: Option<String>,
}

struct Step<'a> {
    task: &'a Task,
    deed: Deed,
}

pub(super) async fn job(job: &Job) -> Vec<Outcome> {
    let mut outcomes = BTreeMap::new();
    let mut groups: BTreeMap<_, (Vec<usize>, Vec<Step<'_>>)> = BTreeMap::new();
    for (index, task) in job.tasks.iter().enumerate() {
        match deed(job, task) {
            Ok(Some(deed)) => {
                let group = groups.entry((deed.pool.clone(), &task.type_name));
                let (indexes, steps) = group.or_default();
                indexes.push(index);
                steps.push(Step { task, deed });
            }
            Ok(None) => drop(outcomes.insert(index, Ok(unchanged(task)))),
            Err(problem) => drop(outcomes.insert(index, Err(problem.into()))),
        }
    }
    for ((name, _), (indexes, steps)) in groups {
        let results = transact(job, &name, &steps).await;
        let results = results.unwrap_or_else(|failure| vec![Err(failure); steps.len()]);
        outcomes.extend(indexes.into_iter().zip(results));
    }
    outcomes.into_values().collect()
}

/// What the task works on. `None` for the undo of a step that never began.
fn deed(job: &Job, task: &Task) -> Result<Option<Deed>, Problem> {
    let pool = match (job.operation, job.undo, task.saved::<Begun>()?) {
        (_, true, None) => return Ok(None),
        (Operation::Create, true, Some(begun)) => begun.pool,
        (Operation::Create, false, _) => {
            let pool = match task.type_name.as_str() {
                schema::POOL => &task.config,
                _ => task.config.get("pool"),
            };
            name_of(pool)?.unwrap_or_default().to_owned()
        }
        _ => return Deed::of(task.stored()?).map(Some),
    };
    let owner = task.marker.to_string();
    Ok(Some(Deed { pool, owner }))
}

fn unchanged(task: &Task) -> Done {
    task.object.clone().map_or_else(Done::gone, Done::with)
}

async fn transact(job: &Job, name: &str, steps: &[Step<'_>]) -> Result<Vec<Outcome>, Failure> {
    let poll = Poll::up_to(CONTENTION_PATIENCE);
    begin(job, name, steps).await?;
    loop {
        let mut ledger = Ledger::open(job.cells(), name).await?;
        let outcomes = match steps {
            [first, ..] if first.task.type_name == schema::ADDRESS => {
                change_addresses(job, &mut ledger, steps).await?
            }
            _ => {
                let mut outcomes = Vec::new();
                for step in steps {
                    outcomes.push(change_pool(job, &mut ledger, step).await);
                }
                outcomes
            }
        };
        // After the read: whoever takes over from here on changes the version that we hold.
        job.before_write().await?;
        if ledger.commit().await? {
            return Ok(outcomes);
        }
        if !poll.pause().await {
            let problem = Problem::error(format!("other runs keep changing the pool `{name}`"));
            return Err(Failure::transient(problem));
        }
    }
}

/// Makes each step's one checkpoint, unless an earlier attempt has.
async fn begin(job: &Job, name: &str, steps: &[Step<'_>]) -> Result<(), Failure> {
    let (mut layout, mut holdings) = (None, BTreeMap::new());
    if job.operation == Operation::Update && !job.undo {
        let mut ledger = Ledger::open(job.cells(), name).await?;
        holdings = ledger.holdings_of(&owners(steps)).await?;
        layout = ledger.pool.map(|pool| pool.layout);
    }
    let mut checkpoints = Vec::new();
    for Step { task, deed } in steps {
        if task.saved::<Begun>()?.is_none() {
            let begun = Begun {
                pool: name.to_owned(),
                layout: layout.clone().filter(|_| task.type_name == schema::POOL),
                description: holdings.remove(&deed.owner).map(|held| held.description),
            };
            checkpoints.push((*task, begun));
        }
    }
    job.checkpoint(&checkpoints).await
}

fn owners<'a>(steps: &'a [Step<'_>]) -> Vec<&'a str> {
    steps.iter().map(|step| step.deed.owner.as_str()).collect()
}

async fn change_pool(job: &Job, ledger: &mut Ledger, step: &Step<'_>) -> Outcome {
    let Step { task, deed } = step;
    let is_ours = ledger.owned_by(&deed.owner).is_some();
    let config = heeded(job, task);
    let declared = || {
        Layout::parse(&config)?.ok_or_else(|| Problem::error("the pool's arguments are unknown"))
    };
    let done = |layout: &Layout| {
        Done::with(deed.object(pool_attributes(&config, Some(layout))))
            .summary(layout.cidr.to_string())
    };
    match (job.operation, job.undo) {
        (Operation::Create, false) => {
            let layout = declared()?;
            if ledger.pool.is_none() {
                ledger.pool = Some(Pool::new(deed.owner.clone(), layout.clone()));
            } else if !is_ours {
                return Err(ledger::name_taken(&deed.pool).into());
            }
            Ok(done(&layout))
        }
        (Operation::Create, true) | (Operation::Delete, false) => {
            ledger.dissolve(&deed.owner).await?;
            Ok(Done::gone())
        }
        (Operation::Update, false) if is_ours => {
            let layout = declared()?;
            ledger.reshape(layout.clone()).await?;
            Ok(done(&layout))
        }
        (Operation::Update, true) => {
            let earlier = task.saved::<Begun>()?.and_then(|begun| begun.layout);
            if let Some(layout) = earlier.filter(|_| is_ours) {
                ledger.reshape(layout).await?;
            }
            Ok(unchanged(task))
        }
        (Operation::Delete, true) if is_ours => Ok(unchanged(task)),
        _ => Err(gone(job, "pool")),
    }
}

async fn change_addresses(
    job: &Job,
    ledger: &mut Ledger,
    steps: &[Step<'_>],
) -> Result<Vec<Outcome>, Failure> {
    let mut holdings = ledger.holdings_of(&owners(steps)).await?;
    let mut spare = Vec::new();
    if job.operation == Operation::Create && !job.undo && holdings.len() < steps.len() {
        check_network(ledger, steps)?;
        spare = ledger.take(steps.len() - holdings.len()).await?;
    }
    let mut spare = spare.into_iter();
    let change = |Step { task, deed }: &Step<'_>| {
        let held = holdings.remove(&deed.owner).map(|held| held.address);
        let address = match (job.operation, job.undo, held) {
            (Operation::Create, false, _) => held
                .or_else(|| spare.next())
                .ok_or_else(|| ledger::exhausted(&deed.pool))?,
            (Operation::Create, true, _) | (Operation::Delete, false, _) => {
                let Some(address) = held else {
                    return Ok(Done::gone());
                };
                ledger.release(&deed.owner, address);
                return Ok(Done::gone().summary(address.to_string()));
            }
            (Operation::Update, false, Some(address)) => address,
            (Operation::Update, true, _) => {
                let earlier = task.saved::<Begun>()?.and_then(|begun| begun.description);
                if let Some((address, description)) = held.zip(earlier) {
                    ledger.record(&deed.owner, address, &description);
                }
                return Ok(unchanged(task));
            }
            (Operation::Delete, true, Some(_)) => return Ok(unchanged(task)),
            _ => return Err(gone(job, "address")),
        };
        let config = heeded(job, task);
        ledger.record(&deed.owner, address, label(&config));
        let attributes = address_attributes(&config, Some((&deed.pool, address)));
        Ok(Done::with(deed.object(attributes)).summary(address.to_string()))
    };
    Ok(steps.iter().map(change).collect())
}

/// An address takes its prefix length from the plan, so the network must still be the plan's.
fn check_network(ledger: &Ledger, steps: &[Step<'_>]) -> Result<(), Problem> {
    let cidr = ledger.existing()?.layout.cidr;
    for step in steps {
        let planned = Layout::parse(step.task.config.get("pool"))?;
        if planned.is_none_or(|planned| planned.cidr != cidr) {
            let summary = format!("the pool `{}` has changed to {cidr}", ledger.name);
            return Err(Problem::error(summary).hint("plan again"));
        }
    }
    Ok(())
}

fn heeded(job: &Job, task: &Task) -> Value {
    match (job.operation, &task.object) {
        (Operation::Update, Some(live)) => task.ignored.overlay(&task.config, &live.attributes),
        _ => task.config.clone(),
    }
}

fn gone(job: &Job, noun: &str) -> Failure {
    let problem = match job.operation {
        Operation::Delete => {
            Problem::error(format!("the {noun} is deleted, which cannot be undone"))
        }
        _ => Problem::error(format!("the {noun} has disappeared during this run")),
    };
    problem.hint("plan again").into()
}

/// No swap can land after its step has settled, so this finds only what an abandoned run left.
pub(super) async fn sweep(cells: &Cells, tombstone: &Tombstone) -> Result<Vec<String>, Failure> {
    let (None, Some(Begun { pool: name, .. })) = (&tombstone.keep, tombstone.saved()?) else {
        return Ok(Vec::new());
    };
    let owner = tombstone.marker.to_string();
    let mut ledger = Ledger::open(cells, &name).await?;
    let removed = if ledger.owned_by(&owner).is_some() {
        ledger.dissolve(&owner).await?;
        format!("the pool `{name}`")
    } else if let Some(held) = ledger.holdings_of(&[&owner]).await?.remove(&owner) {
        ledger.release(&owner, held.address);
        format!("{} of the pool `{name}`", held.address)
    } else {
        return Ok(Vec::new());
    };
    match ledger.commit().await? {
        true => Ok(vec![removed]),
        false => Err(Problem::error(format!("another run is changing the pool `{name}`")).into()),
    }
}
