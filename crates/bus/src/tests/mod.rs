mod conformance;
mod nats_server;
mod real_nats;

use crate::{Bus, CallError, Error, Identity, Peer, Router};
use std::{sync::Once, time::Duration};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::time::timeout;
use underpin_proto as pb;
use underpin_seal::Key;

const DEADLINE: Duration = Duration::from_secs(300);

async fn run(test: impl Future<Output = ()>) {
    static TELEMETRY: Once = Once::new();
    let options = underpin_telemetry::Options {
        service: "test",
        default_filter: "off",
        json: false,
    };
    TELEMETRY.call_once(|| underpin_telemetry::init(options).unwrap());
    timeout(DEADLINE, test).await.expect("the test hangs");
}

/// Serves one call, which takes text and gives text.
fn answering<F: Future<Output = String> + Send + 'static>(
    answer: impl Fn(String) -> F + Send + Sync + 'static,
) -> Router {
    Router::new().on(move |request: pb::LoadRequest| {
        let answer = answer(request.stack);
        async move {
            Ok(pb::State {
                open_run: answer.await,
                ..Default::default()
            })
        }
    })
}

fn echo() -> Router {
    answering(std::future::ready)
}

fn question(text: &str) -> pb::LoadRequest {
    pb::LoadRequest {
        stack: text.to_owned(),
        ..Default::default()
    }
}

async fn ask(bus: &Bus, peer: &Peer, text: &str) -> Result<String, CallError> {
    Ok(bus.call(peer, &question(text)).await?.open_run)
}

fn job(run: &str) -> pb::Job {
    pb::Job {
        run: run.to_owned(),
        ..Default::default()
    }
}

/// No two parts of it are alike, so chunks in the wrong order would show.
fn large_text() -> String {
    (0..nats_server::MAX_PAYLOAD)
        .map(|number| format!("{number:8}"))
        .collect()
}

#[tokio::test]
async fn in_process_patience_is_not_spent_on_a_dead_callback() {
    let bus = Bus::in_process();
    let dead = Peer::Callback(bus.new_callback());
    run(async {
        let reply = bus
            .call_patiently(&dead, &question(""), Duration::MAX)
            .await;
        assert_eq!(reply, Err(CallError::Nobody));
    })
    .await;
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_before_it_is_sent() {
    let request = pb::ApplyRequest {
        ticket: vec![0; crate::MAX_BODY_BYTES],
        ..Default::default()
    };
    let error = Bus::in_process()
        .call(&Peer::Planner, &request)
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains("over the limit of 256 MiB"),
        "{error}"
    );
}

#[tokio::test]
async fn an_old_nats_server_is_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = listener.local_addr().unwrap().to_string();
    let old_server = async {
        let mut socket = BufReader::new(listener.accept().await.unwrap().0);
        socket
            .write_all(b"INFO {\"version\":\"2.10.26\"}\r\n")
            .await
            .unwrap();
        let mut heard = String::new();
        while !heard.contains("PING") {
            assert_ne!(socket.read_line(&mut heard).await.unwrap(), 0);
        }
        socket.write_all(b"PONG\r\n").await.unwrap();
        socket
    };
    let (bus, _socket) = tokio::join!(
        Bus::connect(&url, Identity::Service(Key::generate())),
        old_server
    );
    assert_eq!(bus.unwrap_err(), Error::ServerTooOld("2.10.26".into()));
}
