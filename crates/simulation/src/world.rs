//! All that one scenario consists of.

use crate::audit::Audit;
use crate::dice::Dice;
use crate::nemesis::Weather;
use crate::planner::Letter;
use crate::scheduler::{Mailbox, Millis, Process, Scheduler};
use crate::stores::Stores;
use crate::target::Target;
use crate::{Invariant, Sabotage, Scenario, Story, Violation};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

pub(crate) struct World {
    scenario: Scenario,
    pub(crate) scheduler: Scheduler,
    pub(crate) dice: Dice,
    pub(crate) weather: Cell<Weather>,
    pub(crate) stores: Stores,
    pub(crate) target: RefCell<Target>,
    pub(crate) planners: RefCell<Vec<Rc<Process>>>,
    pub(crate) workers: RefCell<Vec<Rc<Process>>>,
    /// By the planner's name.
    pub(crate) inboxes: RefCell<BTreeMap<String, Rc<Mailbox<Letter>>>>,
    /// The run that the operator is waiting for. `None` once the last has ended.
    pub(crate) awaited_run: RefCell<Option<String>>,
    pub(crate) audit: RefCell<Audit>,
    pub(crate) story: RefCell<Story>,
}

impl World {
    pub(crate) fn new(scenario: Scenario) -> Self {
        let dice = Dice::new(scenario.seed);
        Self {
            scenario,
            scheduler: Scheduler::default(),
            weather: Cell::new(Weather::random(&dice)),
            dice,
            stores: Stores::new(),
            target: RefCell::default(),
            planners: RefCell::default(),
            workers: RefCell::default(),
            inboxes: RefCell::default(),
            awaited_run: RefCell::new(Some(String::new())),
            audit: RefCell::default(),
            story: RefCell::default(),
        }
    }

    pub(crate) fn suffers(&self, sabotage: Sabotage) -> bool {
        self.scenario.sabotage == Some(sabotage)
    }

    /// Starts a task that no crash reaches.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.scheduler.spawn(None, Box::pin(task));
    }

    /// Starts a process that lasts as long as its task, and lists it for the nemesis.
    pub(crate) fn launch<F: Future<Output = ()> + 'static>(
        &self,
        role: &str,
        roster: &RefCell<Vec<Rc<Process>>>,
        task: impl FnOnce(Rc<Process>) -> F,
    ) {
        let process = Rc::new(Process {
            name: format!("{role}{}", roster.borrow().len()),
            ..Process::default()
        });
        roster.borrow_mut().push(process.clone());
        let (task, own) = (task(process.clone()), process.clone());
        let life = async move {
            task.await;
            own.gone.set(true);
        };
        self.scheduler.spawn(Some(process), Box::pin(life));
    }

    pub(crate) async fn sleep(&self, millis: Millis) {
        self.scheduler.sleep(millis).await;
    }

    /// Adds a line to the trace. It must not roll the dice, or tracing would change the story.
    pub(crate) fn note(&self, line: impl FnOnce() -> String) {
        if self.scenario.traced {
            let line = format!("{:>7} ms  {}", self.scheduler.now(), line());
            self.story.borrow_mut().trace.push(line);
        }
    }

    pub(crate) fn count(&self, situation: &'static str) {
        self.note(|| format!("({situation})"));
        let coverage = &mut self.story.borrow_mut().coverage;
        *coverage.entry(situation).or_default() += 1;
    }

    pub(crate) fn violate(&self, invariant: Invariant, detail: String) {
        let violation = Violation { invariant, detail };
        self.note(|| format!("VIOLATED {violation}"));
        self.story.borrow_mut().violation.get_or_insert(violation);
    }

    pub(crate) fn require(&self, holds: bool, invariant: Invariant, detail: impl Fn() -> String) {
        if !holds {
            self.violate(invariant, detail());
        }
    }
}
