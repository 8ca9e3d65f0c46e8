//! A TCP connection's way across loopback, which a test can cut.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::support::RUNTIME;

/// Where a server listens, for as long as it does. It gets a new port at each start.
pub(super) type Destination = watch::Receiver<Option<SocketAddr>>;

#[derive(Clone, Copy, Default)]
struct State {
    /// Either end may be cut off, or both.
    cuts: u32,
    resets: u32,
}

pub(super) struct Link {
    pub(super) address: SocketAddr,
    state: watch::Sender<State>,
    task: JoinHandle<()>,
}

impl Link {
    pub(super) fn to(destination: Destination) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let listener = listener.unwrap();
        let (state, changes) = watch::channel(State::default());
        Self {
            address: listener.local_addr().unwrap(),
            state,
            task: RUNTIME.spawn(async move {
                let mut connections = JoinSet::new();
                while let Ok((client, _)) = listener.accept().await {
                    connections.spawn(carry(client, destination.clone(), changes.clone()));
                    while connections.try_join_next().is_some() {}
                }
            }),
        }
    }

    /// Nothing gets through, and neither end is told.
    pub(super) fn cut(&self) {
        self.state.send_modify(|state| state.cuts += 1);
    }

    /// What was sent meanwhile arrives late, or with `reset` is lost with its connection.
    pub(super) fn mend(&self, reset: bool) {
        self.state.send_modify(|state| {
            state.cuts -= 1;
            state.resets += u32::from(reset);
        });
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn carry(
    mut client: TcpStream,
    destination: Destination,
    mut state: watch::Receiver<State>,
) -> Option<()> {
    let resets = state.borrow().resets;
    let address = (*destination.borrow())?;
    let mut server = TcpStream::connect(address).await.ok()?;
    client.set_nodelay(true).ok()?;
    server.set_nodelay(true).ok()?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let there = pass_on(from_client, to_server, state.clone());
    let back = pass_on(from_server, to_client, state.clone());
    tokio::select! {
        biased;
        _ = state.wait_for(|state| state.resets != resets) => None,
        end = there => end,
        end = back => end,
    }
}

async fn pass_on(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut state: watch::Receiver<State>,
) -> Option<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = from.read(&mut buffer).await.unwrap_or(0);
        state.wait_for(|state| state.cuts == 0).await.ok()?;
        if length == 0 {
            return None;
        }
        to.write_all(&buffer[..length]).await.ok()?;
    }
}
