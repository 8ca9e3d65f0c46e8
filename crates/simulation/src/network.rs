//! Messages that get lost, arrive twice, overtake each other or come far too late.

use crate::scheduler::{Mailbox, Millis};
use crate::world::World;
use std::rc::Rc;

/// How long a caller waits for an answer.
const PATIENCE: Millis = 100;

/// The way back to a caller, which is no safer than the way there.
pub(crate) struct Reply<T>(Rc<Mailbox<T>>);

impl<T: 'static> Reply<T> {
    pub(crate) fn send(self, world: &Rc<World>, answer: T) {
        world.send_once(move |world| self.0.put(&world.scheduler, answer));
    }
}

impl World {
    /// At most once, as over HTTP.
    fn send_once(self: &Rc<Self>, arrive: impl FnOnce(&Rc<Self>) + 'static) {
        let weather = self.weather.get();
        if self.dice.chance(weather.loss) {
            return self.count("message lost");
        }
        let delay = if self.dice.chance(weather.lateness) {
            self.count("message late");
            self.dice.within(PATIENCE..4_000)
        } else {
            self.dice.within(1..15)
        };
        let world = self.clone();
        self.spawn(async move {
            world.sleep(delay).await;
            arrive(&world);
        });
    }

    /// Any number of times, as over the bus.
    pub(crate) fn send(self: &Rc<Self>, arrive: impl FnOnce(&Rc<Self>) + Clone + 'static) {
        if self.dice.chance(self.weather.get().duplication) {
            self.count("message duplicated");
            self.send_once(arrive.clone());
        }
        self.send_once(arrive);
    }

    /// A call over the bus. `None` if no answer came in time.
    pub(crate) async fn call<T: 'static>(
        self: &Rc<Self>,
        serve: impl FnOnce(&Rc<Self>, Reply<T>) + Clone + 'static,
    ) -> Option<T> {
        let answers = Mailbox::new();
        let back = answers.clone();
        self.send(move |world| serve(world, Reply(back)));
        answers.receive(&self.scheduler, PATIENCE).await
    }

    /// A request to the target. `None` if no answer came in time.
    pub(crate) async fn request<T: 'static>(
        self: &Rc<Self>,
        serve: impl FnOnce(&Rc<Self>) -> T + 'static,
    ) -> Option<T> {
        let answers = Mailbox::new();
        let reply = Reply(answers.clone());
        self.send_once(move |world| reply.send(world, serve(world)));
        answers.receive(&self.scheduler, PATIENCE).await
    }
}
