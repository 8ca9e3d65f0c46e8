//! Runs tasks on a virtual clock, in processes that can crash or stall at any `await`.

use futures::future::LocalBoxFuture;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

pub(crate) type Millis = u64;
type TaskId = usize;

#[derive(Default)]
pub(crate) struct Process {
    pub(crate) name: String,
    pub(crate) gone: Cell<bool>,
    pub(crate) stalled_until: Cell<Millis>,
}

struct Task {
    process: Option<Rc<Process>>,
    future: LocalBoxFuture<'static, ()>,
}

#[derive(Default)]
pub(crate) struct Scheduler {
    now: Cell<Millis>,
    current: Cell<TaskId>,
    tasks: RefCell<Vec<Option<Task>>>,
    alarms: RefCell<BTreeSet<(Millis, TaskId)>>,
}

impl Scheduler {
    pub(crate) fn now(&self) -> Millis {
        self.now.get()
    }

    pub(crate) fn spawn(&self, process: Option<Rc<Process>>, future: LocalBoxFuture<'static, ()>) {
        let mut tasks = self.tasks.borrow_mut();
        self.wake(tasks.len(), self.now());
        tasks.push(Some(Task { process, future }));
    }

    /// Moves the clock to the next alarm. False once there is none.
    pub(crate) fn step(&self) -> bool {
        let Some((time, id)) = self.alarms.borrow_mut().pop_first() else {
            return false;
        };
        self.now.set(time);
        self.current.set(id);
        let Some(mut task) = self.tasks.borrow_mut()[id].take() else {
            return true;
        };
        let goes_on = match &task.process {
            Some(process) if process.gone.get() => false,
            Some(process) if process.stalled_until.get() > time => {
                self.wake(id, process.stalled_until.get());
                true
            }
            _ => {
                let mut context = Context::from_waker(Waker::noop());
                task.future.as_mut().poll(&mut context).is_pending()
            }
        };
        if goes_on {
            self.tasks.borrow_mut()[id] = Some(task);
        }
        true
    }

    /// Tasks hold the world that holds them, so they have to be dropped by hand.
    pub(crate) fn clear(&self) {
        self.tasks.take();
    }

    pub(crate) async fn sleep(&self, millis: Millis) {
        self.wait(millis, || None::<()>).await;
    }

    async fn wait<T>(&self, patience: Millis, mut look: impl FnMut() -> Option<T>) -> Option<T> {
        let deadline = self.now() + patience;
        poll_fn(|_| {
            let found = look();
            if found.is_some() || self.now() >= deadline {
                return Poll::Ready(found);
            }
            self.wake(self.current.get(), deadline);
            Poll::Pending
        })
        .await
    }

    fn wake(&self, task: TaskId, time: Millis) {
        self.alarms.borrow_mut().insert((time, task));
    }
}

/// A queue that one task reads.
pub(crate) struct Mailbox<T> {
    letters: RefCell<VecDeque<T>>,
    reader: Cell<Option<TaskId>>,
}

impl<T> Mailbox<T> {
    pub(crate) fn new() -> Rc<Self> {
        Rc::new(Self {
            letters: RefCell::default(),
            reader: Cell::new(None),
        })
    }

    pub(crate) fn put(&self, scheduler: &Scheduler, letter: T) {
        self.letters.borrow_mut().push_back(letter);
        if let Some(reader) = self.reader.take() {
            scheduler.wake(reader, scheduler.now());
        }
    }

    pub(crate) fn take(&self) -> Option<T> {
        self.letters.borrow_mut().pop_front()
    }

    pub(crate) async fn receive(&self, scheduler: &Scheduler, patience: Millis) -> Option<T> {
        self.reader.set(Some(scheduler.current.get()));
        let letter = scheduler.wait(patience, || self.take()).await;
        self.reader.set(None);
        letter
    }
}
