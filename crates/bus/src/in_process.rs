//! The transport between services in one process.
//!
//! Invariant: no clock but tokio's, so that it works when that clock is paused.

use crate::server::Endpoint;
use crate::transport::{Claim, JobSource, REDELIVERY_DELAY, Transport};
use crate::{CallError, Error, Peer};
use async_trait::async_trait;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use tokio::{runtime::Handle, sync::mpsc, time::sleep};
use underpin_proto as pb;
use uuid::Uuid;

#[derive(Default)]
pub(crate) struct InProcess {
    /// Weak, because handlers hold the bus.
    replicas: Mutex<HashMap<Peer, VecDeque<Weak<Endpoint>>>>,
    queues: Mutex<HashMap<String, Queue>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl InProcess {
    /// Replicas take turns.
    fn next_replica(&self, peer: &Peer) -> Option<Arc<Endpoint>> {
        let mut all = lock(&self.replicas);
        let replicas = all.get_mut(peer)?;
        loop {
            let replica = replicas.pop_front()?.upgrade();
            if let Some(replica) = replica.filter(|replica| !replica.closed.is_cancelled()) {
                replicas.push_back(Arc::downgrade(&replica));
                return Some(replica);
            }
        }
    }

    fn queue(&self, executor: &str) -> Queue {
        lock(&self.queues)
            .entry(executor.to_owned())
            .or_insert_with(Queue::new)
            .clone()
    }
}

#[async_trait]
impl Transport for InProcess {
    async fn call(&self, peer: &Peer, request: pb::Envelope) -> Result<pb::Envelope, CallError> {
        let replica = self.next_replica(peer).ok_or(CallError::Nobody)?;
        let tasks = replica.tasks.clone();
        let reply = tasks.spawn(async move { replica.answer(request).await });
        reply.await.ok().flatten().ok_or(CallError::Lost)
    }

    async fn serve(&self, peer: &Peer, endpoint: Arc<Endpoint>) -> Result<(), Error> {
        let mut all = lock(&self.replicas);
        all.retain(|_, replicas| replicas.iter().any(|replica| replica.strong_count() > 0));
        all.entry(peer.clone())
            .or_default()
            .push_back(Arc::downgrade(&endpoint));
        Ok(())
    }

    fn new_callback(&self) -> pb::Callback {
        pb::Callback {
            id: Uuid::new_v4().simple().to_string(),
            public_key: Vec::new(),
        }
    }

    fn may_return(&self, peer: &Peer) -> bool {
        !matches!(peer, Peer::Callback(_))
    }

    async fn enqueue(&self, executor: &str, job: pb::Envelope) -> Result<(), Error> {
        self.queue(executor).push(job);
        Ok(())
    }

    fn jobs(&self, executor: &str) -> Box<dyn JobSource> {
        Box::new(self.queue(executor))
    }
}

#[derive(Clone)]
struct Queue {
    back: mpsc::UnboundedSender<pb::Envelope>,
    front: Arc<tokio::sync::Mutex<mpsc::UnboundedReceiver<pb::Envelope>>>,
}

impl Queue {
    fn new() -> Self {
        let (back, front) = mpsc::unbounded_channel();
        Self {
            back,
            front: Arc::new(front.into()),
        }
    }

    fn push(&self, job: pb::Envelope) {
        self.back.send(job).expect("a queue holds its own receiver");
    }
}

#[async_trait]
impl JobSource for Queue {
    async fn next(&mut self) -> (pb::Envelope, Box<dyn Claim>) {
        let job = self.front.lock().await.recv().await;
        let job = job.expect("a queue holds its own sender");
        let claim = Taken {
            queue: self.clone(),
            job: Mutex::new(Some(job.clone())),
        };
        (job, Box::new(claim))
    }
}

struct Taken {
    queue: Queue,
    /// Unset once acknowledged.
    job: Mutex<Option<pb::Envelope>>,
}

#[async_trait]
impl Claim for Taken {
    async fn ack(&self) {
        lock(&self.job).take();
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        if let (Some(job), Ok(runtime)) = (lock(&self.job).take(), Handle::try_current()) {
            let queue = self.queue.clone();
            runtime.spawn(async move {
                sleep(REDELIVERY_DELAY).await;
                queue.push(job);
            });
        }
    }
}
