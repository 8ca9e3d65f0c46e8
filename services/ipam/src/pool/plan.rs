//! All that only reads: comparing, the data source, and import.

use super::layout::Layout;
use super::ledger::{self, Holdings, Ledger, Pool};
use super::schema::{self, Deed, address_attributes, label, name_of, pool_attributes};
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};
use underpin_executor::{
    Action, Cells, Claim, Comparison, Difference, Failure, FailureKind, Impact, Object, Operation,
    Presence, Problem, Session, Subject, Work,
};
use underpin_values::{Type, Value};

const BATCH_SIZE: u32 = 100;

/// The resources that want a new address from one pool in this plan.
type Demand = Mutex<BTreeSet<String>>;

pub(super) async fn compare(session: &Session, subject: &Subject) -> Comparison {
    let compared = match subject.type_name.as_str() {
        schema::POOL => compare_pool(session, subject).await,
        _ => compare_address(session, subject).await,
    };
    compared.unwrap_or_else(|failure| match failure.kind {
        FailureKind::Failed => Comparison::refused(failure.problem),
        _ => Comparison::unreachable(failure.problem),
    })
}

async fn pool(session: &Session, name: &str) -> Result<Arc<Option<Pool>>, Failure> {
    let read = async { Ok(Ledger::open(session.cells(), name).await?.pool) };
    session.once(name, read).await
}

async fn holdings(session: &Session, name: &str) -> Result<Arc<Holdings>, Failure> {
    let read = async { Ledger::open(session.cells(), name).await?.holdings().await };
    session.once(name, read).await
}

async fn compare_pool(session: &Session, subject: &Subject) -> Result<Comparison, Failure> {
    let mut plan = Comparison::default();
    let mut existing = None;
    if let Some(stored) = &subject.stored {
        let deed = Deed::of(stored)?;
        plan.presence = match &*pool(session, &deed.pool).await? {
            None => Presence::Absent,
            Some(pool) if pool.owner != deed.owner => Presence::Foreign,
            Some(pool) => {
                // The spelling in state stands for as long as it means the same.
                let is_current = Layout::parse(&stored.attributes)?.as_ref() == Some(&pool.layout);
                plan.live = Some(match is_current {
                    true => stored.clone(),
                    false => deed.object(described(&deed.pool, pool)),
                });
                plan.held = vec![pool_claim(&deed.pool)];
                existing = Some((deed, pool.layout.clone()));
                Presence::Present
            }
        };
    }
    if let (Some((deed, before)), Some(config)) = (&existing, heeded(subject, &plan)) {
        let (name, after) = (name_of(&config)?, Layout::parse(&config)?);
        if name != Some(&deed.pool) {
            differ(&mut plan, &config, "name", Impact::Replace);
        }
        let (old, new) = (before.arguments(), after.as_ref().map(Layout::arguments));
        for argument in ["cidr", "gateway", "reserved"] {
            let is_same = match &new {
                Some(new) => old.get(argument).same_data(new.get(argument)),
                None => live(&plan, argument).same_data(config.get(argument)),
            };
            if !is_same {
                differ(&mut plan, &config, argument, Impact::Live);
            }
        }
        settle(&mut plan, deed, pool_attributes(&config, after.as_ref()));
        if let Some(after) = after.filter(|_| action(subject, &plan) == Action::Update) {
            let holdings = holdings(session, &deed.pool).await?;
            let problem = ledger::cut_off(&deed.pool, &holdings, &after);
            plan.problems.extend(problem);
        }
    }
    plan.action = action(subject, &plan);
    if let Some(config) = successor(subject, &plan) {
        plan.planned = pool_attributes(config, Layout::parse(config)?.as_ref());
        if let Some(name) = name_of(config)? {
            let claim = pool_claim(name);
            if pool(session, name).await?.is_some() {
                let clash = (claim.key.clone(), ledger::name_taken(name));
                plan.clashes.push(clash);
            }
            plan.wanted = vec![claim];
        }
    }
    let old_name = existing.as_ref().map_or("", |(deed, _)| &deed.pool);
    if matches!(plan.action, Action::Delete | Action::Replace) {
        // Only the planner knows which of these its plan removes.
        for holding in holdings(session, old_name).await?.values() {
            let key = address_claim(old_name, holding.address).key;
            plan.clashes.push((key.clone(), ledger::in_use(old_name)));
            plan.cascades_to.push(key);
        }
    }
    let loss = format!("the pool `{old_name}` is deleted");
    offer(&mut plan, &loss, Work::new);
    Ok(plan)
}

async fn compare_address(session: &Session, subject: &Subject) -> Result<Comparison, Failure> {
    let mut plan = Comparison::default();
    let (mut old_name, mut loss) = (String::new(), String::new());
    if let Some(stored) = &subject.stored {
        let deed = Deed::of(stored)?;
        plan.presence = Presence::Absent;
        if let Some(holding) = holdings(session, &deed.pool).await?.get(&deed.owner) {
            let mut attributes = stored.attributes.clone();
            if label(&attributes) != holding.description {
                attributes = attributes.with("description", &holding.description);
            }
            plan.presence = Presence::Present;
            plan.live = Some(deed.object(attributes));
            plan.held = vec![address_claim(&deed.pool, holding.address)];
            loss = format!("{} goes back to its pool", holding.address);
            if let Some(config) = heeded(subject, &plan) {
                let pool = config.get("pool");
                if name_of(pool)? != Some(&deed.pool) {
                    differ(&mut plan, &config, "pool", Impact::Replace);
                } else if !pool.is_wholly_known() {
                    differ(&mut plan, &config, "pool", Impact::Live);
                }
                if config.get("description").is_unknown() || label(&config) != holding.description {
                    differ(&mut plan, &config, "description", Impact::Live);
                }
                let held = Some((deed.pool.as_str(), holding.address));
                settle(&mut plan, &deed, address_attributes(&config, held));
            }
        }
        old_name = deed.pool;
    }
    plan.action = action(subject, &plan);
    let mut new_name = None;
    if let Some(config) = successor(subject, &plan) {
        let pool = config.get("pool");
        plan.planned = address_attributes(config, None);
        new_name = name_of(pool)?;
        if let Some((name, layout)) = new_name.zip(Layout::parse(pool)?) {
            check_room(session, &subject.address, name, &layout).await?;
        }
    }
    offer(&mut plan, &loss, |operation| {
        let name = match operation {
            Operation::Create => new_name.unwrap_or_default(),
            _ => &old_name,
        };
        // Jobs on one pool would only void each other's swaps.
        let key = format!("ip-pool:{name}");
        Work::new(operation)
            .batched(&key, BATCH_SIZE)
            .limited(key, 1)
    });
    Ok(plan)
}

/// What this plan releases does not count: that happens only after the commit.
async fn check_room(
    session: &Session,
    resource: &str,
    name: &str,
    layout: &Layout,
) -> Result<(), Failure> {
    let held = pool(session, name)
        .await?
        .as_ref()
        .as_ref()
        .map_or(0, |pool| pool.held);
    let size = layout.usable().count();
    let free = size.saturating_sub(held.into());
    let demand = session.shared::<Demand>(name);
    let mut demand = demand.lock().unwrap_or_else(PoisonError::into_inner);
    if demand.contains(resource) || (demand.len() as u128) < free {
        demand.insert(resource.to_owned());
        return Ok(());
    }
    let detail = format!("It has {free} of {size} addresses free, and this plan needs more.");
    Err(ledger::exhausted(name).detail(detail).into())
}

/// What an object that exists is to be compared with.
fn heeded(subject: &Subject, plan: &Comparison) -> Option<Value> {
    let (config, live) = (subject.config.as_ref()?, plan.live.as_ref()?);
    Some(subject.ignored.overlay(config, &live.attributes))
}

fn successor<'a>(subject: &'a Subject, plan: &Comparison) -> Option<&'a Value> {
    let creates = matches!(plan.action, Action::Create | Action::Replace);
    subject.config.as_ref().filter(|_| creates)
}

fn live(plan: &Comparison, argument: &str) -> Value {
    let live = plan.live.as_ref();
    live.map_or(Value::NULL, |live| live.attributes.get(argument).clone())
}

fn differ(plan: &mut Comparison, config: &Value, argument: &str, impact: Impact) {
    plan.differences.push(Difference {
        argument: argument.to_owned(),
        before: live(plan, argument),
        after: config.get(argument).clone(),
        impact,
        drift: false,
    });
}

/// Attributes that only restate the files follow them without a step.
fn settle(plan: &mut Comparison, deed: &Deed, attributes: Value) {
    if plan.differences.is_empty() {
        plan.live = Some(deed.object(attributes.clone()));
    }
    plan.planned = attributes;
}

fn action(subject: &Subject, plan: &Comparison) -> Action {
    let replaces = (plan.differences.iter()).any(|each| each.impact == Impact::Replace);
    match (&plan.live, &subject.config) {
        (None, None) => Action::None,
        (None, Some(_)) => Action::Create,
        (Some(_), None) => Action::Delete,
        _ if replaces || subject.force_replace => Action::Replace,
        _ if plan.differences.is_empty() => Action::None,
        _ => Action::Update,
    }
}

fn offer(plan: &mut Comparison, loss: &str, work: impl Fn(Operation) -> Work) {
    let delete = work(Operation::Delete).irreversible(loss);
    plan.work = match plan.action {
        Action::Create => vec![work(Operation::Create)],
        Action::Update => vec![work(Operation::Update)],
        Action::Replace => vec![work(Operation::Create), delete],
        Action::Delete => vec![delete],
        Action::None | Action::Read => Vec::new(),
    };
}

fn pool_claim(name: &str) -> Claim {
    Claim::new(format!("ip-pool:{name}"), format!("the pool name `{name}`"))
}

fn address_claim(name: &str, address: IpAddr) -> Claim {
    let description = format!("{address} of the pool `{name}`");
    Claim::new(format!("ip-pool:{name}/{address}"), description)
}

fn described(name: &str, pool: &Pool) -> Value {
    let arguments = pool.layout.arguments().with("name", name);
    pool_attributes(&arguments, Some(&pool.layout))
}

pub(super) async fn look_up(cells: &Cells, config: &Value) -> Result<Value, Problem> {
    let name = name_of(config)?.unwrap_or_default();
    let mut ledger = Ledger::open(cells, name).await?;
    let attributes = described(name, ledger.existing().map_err(|why| why.at("name"))?);
    let holdings = ledger.holdings().await?.into_values();
    let addresses = holdings.map(|each| (each.address.to_string(), each.description.into()));
    Ok(attributes.with("addresses", Value::map(Type::String, addresses)))
}

pub(super) async fn import_pool(cells: &Cells, name: &str) -> Result<Object, Problem> {
    let ledger = Ledger::open(cells, schema::checked(name)?).await?;
    let pool = ledger.existing()?;
    let deed = Deed {
        pool: name.to_owned(),
        owner: pool.owner.clone(),
    };
    Ok(deed.object(described(name, pool)))
}

pub(super) async fn import_address(cells: &Cells, id: &str) -> Result<Object, Problem> {
    let parts = id.split_once('/');
    let parts = parts.and_then(|(name, address)| Some((name, address.parse::<IpAddr>().ok()?)));
    let (name, address) = parts.ok_or_else(|| {
        Problem::error(format!("`{id}` is not the id of an address"))
            .hint("give the pool and the address, as in servers/192.0.2.10")
    })?;
    let mut ledger = Ledger::open(cells, schema::checked(name)?).await?;
    let pool = ledger.existing()?.layout.arguments().with("name", name);
    let mut holdings = ledger.holdings().await?.into_iter();
    let (owner, holding) = holdings
        .find(|(_, each)| each.address == address)
        .ok_or_else(|| {
            Problem::error(format!("the pool `{name}` has not handed out {address}"))
                .hint("to keep an address that was assigned by hand, add it to `reserved`")
        })?;
    let config = Value::empty_object()
        .with("pool", pool)
        .with("description", holding.description);
    let pool = name.to_owned();
    Ok(Deed { pool, owner }.object(address_attributes(&config, Some((name, address)))))
}
