//! What only NATS has: keys, users, other processes and other people's messages.

use super::nats_server::NatsServer;
use super::{answering, ask, echo, job, large_text, run};
use crate::streams::Connection;
use crate::{Bus, CallError, Error, Identity, Peer};
use futures::StreamExt;
use std::future::pending;
use tokio::sync::{mpsc, oneshot};
use underpin_seal::Key;

async fn service(url: &str, key: &Key) -> Bus {
    Bus::connect(url, Identity::Service(key.clone()))
        .await
        .unwrap()
}

async fn client(url: &str, key: &Key) -> Bus {
    Bus::connect(url, Identity::Client(key.public()))
        .await
        .unwrap()
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_NATS_SERVER"]
async fn a_client_calls_the_planner_and_is_called_back_within_narrow_permissions() {
    let server = NatsServer::start(
        r#"authorization { users = [
            { user: planner, password: p, permissions: {
                subscribe: ["underpin.call.planner.*", "underpin.callback.planner.>", "_INBOX_underpin.planner.>"]
                publish: ["underpin.call.>", "underpin.callback.>", "_INBOX_underpin.>", "$JS.API.>"] } }
            { user: ci, password: c, permissions: {
                subscribe: ["underpin.callback.ci.>", "_INBOX_underpin.ci.>"]
                publish: ["underpin.call.planner.*", "_INBOX_underpin.planner.>", "_INBOX_underpin.ci.>"] } }
        ] }"#,
    );
    run(async {
        let (key, text) = (Key::generate(), large_text());
        let planner = service(&format!("planner:p@{}", server.address), &key).await;
        let client = client(&format!("ci:c@{}", server.address), &key).await;
        let callback = Peer::Callback(client.new_callback());
        let _planner = planner.serve(&Peer::Planner, echo()).await.unwrap();
        let _callback = client.serve(&callback, echo()).await.unwrap();

        assert!(ask(&client, &Peer::Planner, &text).await.unwrap() == text);
        assert!(ask(&planner, &callback, &text).await.unwrap() == text);
        assert_eq!(
            ask(&client, &Peer::StateStore, "").await,
            Err(Error::ServicesOnly.into())
        );
        assert_eq!(
            client.enqueue("local", &job("")).await,
            Err(Error::ServicesOnly)
        );
        assert_eq!(
            client.serve(&Peer::Planner, echo()).await.err(),
            Some(Error::ServicesOnly)
        );

        let wrong = format!("nats://ci:s3cret@{}", server.address);
        let error = Bus::connect(&wrong, Identity::Client(key.public()))
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(&server.address) && !error.contains("s3cret"),
            "{error}"
        );
    })
    .await;
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_NATS_SERVER"]
async fn a_wrong_key_is_named() {
    let (server, right, wrong) = (NatsServer::start(""), Key::generate(), Key::generate());
    run(async {
        let _planner = service(&server.url(), &right)
            .await
            .serve(&Peer::Planner, echo())
            .await
            .unwrap();
        for caller in [
            client(&server.url(), &wrong).await,
            service(&server.url(), &wrong).await,
        ] {
            let expected = CallError::WrongKey {
                ours: wrong.id(),
                theirs: right.id(),
            };
            assert_eq!(ask(&caller, &Peer::Planner, "").await, Err(expected));
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_NATS_SERVER"]
async fn nats_never_sees_a_body() {
    let (server, key) = (NatsServer::start(""), Key::generate());
    run(async {
        let tap = Connection::open(&server.url()).await.unwrap();
        let mut seen = tap.client.subscribe(">").await.unwrap();
        tap.jetstream.query_account().await.unwrap();

        let (service, client) = (
            service(&server.url(), &key).await,
            client(&server.url(), &key).await,
        );
        let callback = Peer::Callback(client.new_callback());
        let _servers = tokio::join!(
            service.serve(&Peer::Planner, echo()),
            client.serve(&callback, echo())
        );
        for (caller, peer) in [
            (&client, &Peer::Planner),
            (&service, &Peer::Planner),
            (&service, &callback),
        ] {
            assert_eq!(ask(caller, peer, "hunter2").await.unwrap(), "hunter2");
        }
        service.enqueue("ipam", &job("hunter2")).await.unwrap();

        let mut requests = 0;
        while let Some(message) = seen.next().await {
            assert!(
                !String::from_utf8_lossy(&message.payload).contains("hunter2"),
                "{}",
                message.subject
            );
            requests += usize::from(message.subject.starts_with("underpin.call"));
            if message.subject.starts_with("underpin.job") {
                break;
            }
        }
        assert!(requests >= 3);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_NATS_SERVER"]
async fn what_cannot_be_read_blocks_nothing() {
    let (server, key) = (NatsServer::start(""), Key::generate());
    run(async {
        let (bus, raw) = (
            service(&server.url(), &key).await,
            Connection::open(&server.url()).await.unwrap(),
        );
        let _planner = bus.serve(&Peer::Planner, echo()).await.unwrap();
        let reply = raw
            .client
            .request("underpin.call.planner.plan", "nonsense".into())
            .await
            .unwrap();
        assert!(String::from_utf8_lossy(&reply.payload).contains("not a request"));
        assert_eq!(ask(&bus, &Peer::Planner, "hello").await.unwrap(), "hello");

        let stranger = service(&server.url(), &Key::generate()).await;
        stranger.enqueue("ipam", &job("theirs")).await.unwrap();
        raw.jetstream
            .publish("underpin.job.ipam.queue", "nonsense".into())
            .await
            .unwrap()
            .await
            .unwrap();
        bus.enqueue("ipam", &job(&large_text())).await.unwrap();
        let delivery = bus.jobs("ipam").await.next().await;
        assert!(delivery.job.run == large_text());
        delivery.ack().await;

        // Only the job for the other key is left: no nonsense, and no parts.
        let stream = raw
            .jetstream
            .get_stream("UNDERPIN_JOBS_ipam")
            .await
            .unwrap();
        while stream.get_info().await.unwrap().state.messages > 1 {
            tokio::task::yield_now().await;
        }
        assert_eq!(stranger.jobs("ipam").await.next().await.job.run, "theirs");
    })
    .await;
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_NATS_SERVER"]
async fn a_peer_that_dies_during_a_call_is_lost() {
    let (server, key) = (NatsServer::start(""), Key::generate());
    let (url, peer_key, (ready, serving)) = (server.url(), key.clone(), oneshot::channel());
    // Dropping its runtime closes the peer's connection without a word, as a kill would.
    let peer = std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let _server = runtime.block_on(async {
            let (begun, mut beginnings) = mpsc::unbounded_channel();
            let router = answering(move |_| begun.send(()).map(|()| pending()).unwrap());
            let server = service(&url, &peer_key)
                .await
                .serve(&Peer::Planner, router)
                .await;
            ready.send(()).unwrap();
            beginnings.recv().await;
            server
        });
        drop(runtime);
    });
    run(async {
        serving.await.unwrap();
        let bus = service(&server.url(), &key).await;
        assert_eq!(ask(&bus, &Peer::Planner, "").await, Err(CallError::Lost));
    })
    .await;
    peer.join().unwrap();
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_NATS_SERVER"]
async fn a_request_that_no_replica_acknowledges_is_lost_after_two_probes() {
    let server = NatsServer::start("");
    run(async {
        let frozen = Connection::open(&server.url()).await.unwrap();
        let heard = frozen.client.subscribe("underpin.call.planner.*").await;
        frozen.jetstream.query_account().await.unwrap();
        let bus = service(&server.url(), &Key::generate()).await;
        assert_eq!(ask(&bus, &Peer::Planner, "").await, Err(CallError::Lost));

        bus.check().await.unwrap();
        let end = frozen
            .client
            .publish("underpin.call.planner.end", "".into());
        end.await.unwrap();
        let before_end = heard
            .unwrap()
            .take_while(|message| std::future::ready(!message.subject.ends_with("end")));
        assert_eq!(before_end.count().await, 1 + 2);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_NATS_SERVER"]
async fn an_open_server_is_a_concern() {
    let server = NatsServer::start("");
    run(async {
        let bus = service(&server.url(), &Key::generate()).await;
        let concerns = format!("{:?}", bus.concerns().await);
        assert!(concerns.contains("without TLS") && concerns.contains("without a login"));
    })
    .await;
}
