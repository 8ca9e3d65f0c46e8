//! Two replicas of the real state store, on one journal in memory.

use crate::network::Reply;
use crate::scheduler::Millis;
use crate::world::World;
use crate::{Invariant, Sabotage};
use futures::FutureExt;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::rc::Rc;
use underpin_proto as pb;
use underpin_state_store::in_memory::{Frames, Replica};

pub(crate) const STACK: &str = "stack";

struct Server {
    replica: RefCell<Replica>,
    away_until: Cell<Millis>,
    /// A request dies with the process that had it.
    crashes: Cell<u32>,
}

pub(crate) struct Stores {
    frames: Frames,
    servers: [Server; 2],
    /// The ids of the appends that the audit has seen.
    landed: RefCell<BTreeSet<String>>,
}

fn at_once<T>(work: impl Future<Output = Result<T, impl Display>>) -> T {
    let result = work.now_or_never().expect("memory keeps nobody waiting");
    result.unwrap_or_else(|error| panic!("the store failed: {error}"))
}

impl Stores {
    pub(crate) fn new() -> Self {
        let frames = Frames::default();
        let server = |_| Server {
            replica: RefCell::new(at_once(Replica::open(frames.clone()))),
            away_until: Cell::new(0),
            crashes: Cell::new(0),
        };
        Self {
            servers: std::array::from_fn(server),
            frames,
            landed: RefCell::default(),
        }
    }

    pub(crate) fn state(&self) -> pb::State {
        let request = pb::LoadRequest {
            stack: STACK.to_owned(),
            ..Default::default()
        };
        at_once(self.servers[0].replica.borrow_mut().load(&request))
    }

    pub(crate) fn summary(&self, run: &str) -> Option<pb::RunSummary> {
        self.read(run, u64::MAX).summary
    }

    pub(crate) fn read(&self, run: &str, after: u64) -> pb::ReadRunReply {
        let request = pb::ReadRunRequest {
            stack: STACK.to_owned(),
            run: run.to_owned(),
            after,
            ..Default::default()
        };
        at_once(self.servers[0].replica.borrow_mut().read_run(&request))
    }

    pub(crate) fn crash(&self, world: &World) {
        world.count("store crashed");
        let server = self.any(world);
        let back = world.scheduler.now() + world.dice.within(0..500);
        server.away_until.set(back);
        server.crashes.update(|crashes| crashes + 1);
        let replayed = at_once(Replica::open(self.frames.clone()));
        server.replica.replace(replayed);
    }

    pub(crate) fn stall(&self, world: &World, until: Millis) {
        world.count("store stalled");
        self.any(world).away_until.set(until);
    }

    pub(crate) fn snapshot(&self, world: &World) {
        world.count("journal compacted");
        at_once(self.any(world).replica.borrow_mut().snapshot());
    }

    fn any(&self, world: &World) -> &Server {
        &self.servers[world.dice.within(0..2) as usize]
    }

    async fn serve(&self, world: &Rc<World>, request: &pb::AppendRequest, reply: Reply<bool>) {
        let server = self.any(world);
        let crashes = server.crashes.get();
        let absence = server
            .away_until
            .get()
            .saturating_sub(world.scheduler.now());
        world.sleep(absence).await;
        if server.crashes.get() != crashes {
            return;
        }
        let mut sent = request.clone();
        let is_repeat = self.landed.borrow().contains(&request.id);
        if world.suffers(Sabotage::NoFencing) && !is_repeat {
            sent.expected_revision = self.state().revision;
        }
        let verdict = server.replica.borrow_mut().append(sent).now_or_never();
        let accepted = match verdict.expect("memory keeps nobody waiting") {
            Ok(verdict) => verdict.accepted,
            Err(why) => {
                let detail = format!("the store finds no sense in {}: {why}", request.id);
                return world.violate(Invariant::ReplayEqualsLive, detail);
            }
        };
        if is_repeat {
            world.count("append repeated");
        } else if accepted && !request.records.is_empty() {
            self.landed.borrow_mut().insert(request.id.clone());
            world.audit.borrow_mut().follow(world, request);
        }
        reply.send(world, accepted);
    }
}

/// Asks until some replica says whether it has accepted the append.
pub(crate) async fn append(world: &Rc<World>, request: pb::AppendRequest) -> bool {
    let request = Rc::new(request);
    loop {
        let request = request.clone();
        let serve = move |world: &Rc<World>, reply| {
            let own = world.clone();
            world.spawn(async move { own.stores.serve(&own, &request, reply).await });
        };
        if let Some(accepted) = world.call(serve).await {
            return accepted;
        }
    }
}
