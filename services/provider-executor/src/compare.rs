//! Plans one resource, with the calls that Terraform would make.

use crate::differences::Sides;
use crate::problems;
use crate::run::{self, Approved};
use crate::snapshot::Kind;
use underpin_executor::{
    Action, Claim, Comparison, Object, Operation, Presence, Problem, Subject, Work,
};
use underpin_plugin::{Error, Reply, State};
use underpin_values::Value;

/// What a plan may know of stored objects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sight {
    Live,
    Stored,
    /// A read would go to some default system, and find the object gone.
    UnknownSettings,
}

pub(crate) async fn compare(
    kind: Kind<'_>,
    source: &str,
    subject: &Subject,
    sight: Sight,
) -> Comparison {
    let mut plan = Plan {
        kind,
        subject,
        claims: format!("plugin/{source}/{}/", kind.name),
        comparison: Comparison::default(),
    };
    let live = match plan.refresh(sight).await {
        Ok(live) => live,
        Err(problem) => return Comparison::unreachable(problem),
    };
    if let Err(error) = plan.decide(live.as_ref()).await {
        plan.comparison.problems.extend(problems::all(error));
    }
    if sight == Sight::UnknownSettings && live.is_some() {
        return unread(plan.comparison);
    }
    plan.comparison
}

/// A delete has no block whose evaluation would bring the settings in time.
fn unread(mut comparison: Comparison) -> Comparison {
    let hint = "apply what the provider block depends on first, with -target";
    if matches!(comparison.action, Action::Delete | Action::Replace) {
        let summary = "this cannot be deleted while its provider's settings are unknown";
        return Comparison::unreachable(Problem::error(summary).hint(hint));
    }
    let summary = "this was not read, since its provider's settings are unknown";
    (comparison.problems).push(Problem::warning(summary).hint(hint));
    comparison
}

struct Plan<'a> {
    kind: Kind<'a>,
    subject: &'a Subject,
    /// The start of the claims of all objects of this type.
    claims: String,
    comparison: Comparison,
}

impl Plan<'_> {
    async fn refresh(&mut self, sight: Sight) -> Result<Option<State>, Problem> {
        let Some(stored) = &self.subject.stored else {
            return Ok(None);
        };
        let mut live = Some(self.kind.state(stored).await?);
        if let (Sight::Live, Some(state)) = (sight, &live) {
            let reply = self.kind.provider.read(self.kind.name, state).await;
            live = self.heed(reply.map_err(problems::one)?);
            self.comparison.presence = match live {
                Some(_) => Presence::Present,
                None => Presence::Absent,
            };
        }
        self.comparison.live = live.as_ref().map(|it| self.kind.object(it)).transpose()?;
        Ok(live)
    }

    async fn decide(&mut self, live: Option<&State>) -> Result<(), Error> {
        let (Kind { name, provider, .. }, subject) = (self.kind, self.subject);
        let Some(config) = &subject.config else {
            if live.is_some() {
                self.comparison.action = Action::Delete;
                self.delete();
            }
            return Ok(());
        };
        // The planner only wants to see an object that no block has ever described.
        if config.is_null() {
            return Ok(());
        }
        self.heed(provider.validate_resource(name, config).await?);
        self.comparison.action = match live.zip(subject.stored.as_ref()) {
            Some((live, stored)) => self.change(stored, live, config).await?,
            None => Action::Create,
        };
        if self.comparison.action == Action::Replace {
            self.delete();
        }
        if matches!(self.comparison.action, Action::Create | Action::Replace) {
            let planned = self.heed(provider.plan(name, None, config).await?);
            self.offer(Work::new(Operation::Create), planned.state.value);
            let claim = self.claim("").partial();
            self.comparison.wanted.push(claim);
        }
        Ok(())
    }

    async fn change(
        &mut self,
        stored: &Object,
        live: &State,
        config: &Value,
    ) -> Result<Action, Error> {
        let change = (self.kind)
            .plan_update(live, config, &self.subject.ignored)
            .await?;
        let planned = self.heed(change.reply);
        let is_same = planned.state.value.same_data(&live.value);
        let sides = Sides {
            stored,
            config: &change.config,
            live: &live.value,
            planned: &planned.state.value,
            replace: &planned.replace,
        };
        self.comparison.differences = sides.differences();
        Ok(
            if self.subject.force_replace || !is_same && !planned.replace.is_empty() {
                Action::Replace
            } else if is_same {
                Action::None
            } else {
                self.offer(self.update(stored, config), planned.state.value);
                Action::Update
            },
        )
    }

    fn update(&self, stored: &Object, config: &Value) -> Work {
        let work = Work::new(Operation::Update);
        let Some(name) = run::unread(self.kind.name, stored, config, &self.subject.ignored) else {
            return work;
        };
        work.irreversible(format!("its import found no usable `{name}` to go back to"))
            .before_commit()
    }

    fn offer(&mut self, work: Work, planned: Value) {
        let work = work.with_detail(&Approved::new(&planned));
        self.comparison.work.push(work);
        self.comparison.planned = planned;
    }

    fn delete(&mut self) {
        let loss = format!("the old `{}` is deleted", self.kind.name);
        (self.comparison.work).push(Work::new(Operation::Delete).irreversible(loss));
        let claim = self.claim(&self.subject.address);
        self.comparison.held.push(claim);
    }

    /// Any new object of a type may want the name of any old one, so those are deleted first.
    fn claim(&self, holder: &str) -> Claim {
        let description = format!("whatever names a `{}`", self.kind.name);
        Claim::new(format!("{}{holder}", self.claims), description).presumed()
    }

    /// Keeps each warning once, though a replacement is planned twice.
    fn heed<T>(&mut self, reply: Reply<T>) -> T {
        for warning in problems::each(reply.warnings) {
            if !self.comparison.problems.contains(&warning) {
                self.comparison.problems.push(warning);
            }
        }
        reply.value
    }
}
