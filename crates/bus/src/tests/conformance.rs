//! What both transports must do. Each test gets two handles on one bus: on NATS, two connections.

use super::nats_server::NatsServer;
use super::{DEADLINE, answering, ask, echo, job, large_text, question, run};
use crate::{Bus, CallError, Identity, Peer, Refusal, Router};
use futures::{FutureExt, future::join_all};
use std::collections::BTreeSet;
use std::future::ready;
use std::{sync::Arc, time::Duration};
use tokio::sync::{Barrier, Semaphore, mpsc};
use tracing::{Instrument, info_span};
use underpin_proto as pb;
use underpin_seal::Key;

macro_rules! on_both_transports {
    ($($test:ident,)*) => {
        mod in_process {
            use super::*;
            $(#[tokio::test]
            async fn $test() {
                let bus = Bus::in_process();
                run(super::$test(bus.clone(), bus)).await;
            })*
        }
        mod real_nats {
            use super::*;
            $(#[tokio::test]
            #[ignore = "needs UNDERPIN_TEST_NATS_SERVER"]
            async fn $test() {
                let (server, identity) = (NatsServer::start(""), Identity::Service(Key::generate()));
                let here = Bus::connect(&server.url(), identity.clone()).await.unwrap();
                let there = Bus::connect(&server.url(), identity).await.unwrap();
                run(super::$test(here, there)).await;
            })*
        }
    };
}

on_both_transports! {
    a_peer_is_there_only_while_it_serves,
    errors_panics_and_unknown_calls_are_refusals,
    calls_run_side_by_side,
    replicas_share_calls,
    a_call_finishes_after_its_caller_left_and_a_drain_waits_for_it,
    a_dropped_server_loses_its_calls,
    patience_outlasts_an_absent_and_a_lost_peer,
    names_are_only_text,
    large_bodies_arrive_whole,
    handlers_continue_the_trace,
    everything_can_be_delivered_twice,
    a_job_comes_again_until_it_is_acknowledged,
    a_worker_takes_no_job_that_it_did_not_ask_for,
}

/// A handler that says when it has begun, and then waits for a permit.
fn gated() -> (Router, mpsc::UnboundedReceiver<()>, Arc<Semaphore>) {
    let ((begun, beginnings), gate) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(0)));
    let permits = gate.clone();
    let router = answering(move |text| {
        begun.send(()).unwrap();
        permits.clone().acquire_owned().map(|permit| {
            permit.unwrap().forget();
            text
        })
    });
    (router, beginnings, gate)
}

async fn a_peer_is_there_only_while_it_serves(here: Bus, there: Bus) {
    let callback = Peer::Callback(there.new_callback());
    for peer in [
        Peer::Planner,
        Peer::StateStore,
        Peer::Executor("ipam".into()),
        callback,
    ] {
        assert_eq!(ask(&here, &peer, "early").await, Err(CallError::Nobody));
        let server = there.serve(&peer, echo()).await.unwrap();
        assert_eq!(ask(&here, &peer, "hello").await.unwrap(), "hello");
        assert_eq!(ask(&here, &peer, "").await.unwrap(), "");
        server.drain().await;
        assert_eq!(ask(&here, &peer, "late").await, Err(CallError::Nobody));
    }
}

async fn errors_panics_and_unknown_calls_are_refusals(here: Bus, there: Bus) {
    let router = answering(|_| async { panic!("on purpose") })
        .on(|_: pb::PingRequest| ready(Err(Refusal::from(std::io::Error::other("disk full")))));
    let _server = there.serve(&Peer::Planner, router).await.unwrap();

    let panicked = ask(&here, &Peer::Planner, "").await;
    assert!(matches!(panicked, Err(CallError::Refused(text)) if text.contains("bug")));
    let unknown = here.call(&Peer::Planner, &pb::DescribeRequest {}).await;
    assert!(matches!(unknown, Err(CallError::Refused(text)) if text.contains("`describe`")));
    let failed = here
        .call_patiently(&Peer::Planner, &pb::PingRequest {}, Duration::MAX)
        .await;
    assert_eq!(failed, Err(CallError::Refused("disk full".into())));
}

async fn calls_run_side_by_side(here: Bus, there: Bus) {
    let texts: Vec<String> = (0..50).map(|number| number.to_string()).collect();
    let everyone = Arc::new(Barrier::new(texts.len()));
    let router = answering(move |text| {
        let everyone = everyone.clone();
        async move { everyone.wait().map(|_| text).await }
    });
    let _server = there.serve(&Peer::Planner, router).await.unwrap();
    let replies = join_all(
        texts
            .iter()
            .map(|text| ask(&here, &Peer::Planner, text).map(Result::unwrap)),
    );
    assert_eq!(replies.await, texts);
}

async fn replicas_share_calls(here: Bus, there: Bus) {
    let (handled, mut handlings) = mpsc::unbounded_channel();
    let replica = |name: &'static str| {
        let handled = handled.clone();
        answering(move |_| ready(handled.send(()).map(|()| name.to_owned()).unwrap()))
    };
    let first = there.serve(&Peer::Planner, replica("first")).await.unwrap();
    let second = there
        .serve(&Peer::Planner, replica("second"))
        .await
        .unwrap();
    let (mut answered, mut calls) = (BTreeSet::new(), 0);
    while answered.len() < 2 {
        answered.insert(ask(&here, &Peer::Planner, "").await.unwrap());
        calls += 1;
    }
    first.drain().await;
    assert_eq!(ask(&here, &Peer::Planner, "").await.unwrap(), "second");
    second.drain().await;
    assert_eq!(
        handlings.recv_many(&mut Vec::new(), usize::MAX).await,
        calls + 1
    );
}

async fn a_call_finishes_after_its_caller_left_and_a_drain_waits_for_it(here: Bus, there: Bus) {
    let (router, mut begun, gate) = gated();
    let server = there.serve(&Peer::Planner, router).await.unwrap();
    tokio::select! {
        reply = ask(&here, &Peer::Planner, "") => panic!("answered early: {reply:?}"),
        _ = begun.recv() => {}
    }
    let mut drained = Box::pin(server.drain());
    assert_eq!((&mut drained).now_or_never(), None);
    gate.add_permits(1);
    drained.await;
    assert_eq!(gate.available_permits(), 0);
}

async fn a_dropped_server_loses_its_calls(here: Bus, there: Bus) {
    let (router, mut begun, _gate) = gated();
    let server = there.serve(&Peer::Planner, router).await.unwrap();
    let (reply, ()) = tokio::join!(
        ask(&here, &Peer::Planner, ""),
        begun.recv().map(|_| drop(server))
    );
    assert_eq!(reply, Err(CallError::Lost));
}

async fn patience_outlasts_an_absent_and_a_lost_peer(here: Bus, there: Bus) {
    let request = question("hello");
    let hasty = here.call_patiently(&Peer::Planner, &request, Duration::from_millis(50));
    assert_eq!(hasty.await, Err(CallError::Nobody));

    let restarts = async {
        let (router, mut begun, _gate) = gated();
        let doomed = there.serve(&Peer::Planner, router).await.unwrap();
        begun.recv().await;
        drop(doomed);
        there.serve(&Peer::Planner, echo()).await.unwrap()
    };
    let (reply, _server) = tokio::join!(
        here.call_patiently(&Peer::Planner, &request, DEADLINE),
        restarts
    );
    assert_eq!(reply.unwrap().open_run, "hello");
}

async fn names_are_only_text(here: Bus, there: Bus) {
    let names = ["*", ">", "a.b", "a_2eb", "A b\r\n", "", "_", "é/"];
    let mut servers = Vec::new();
    for name in names {
        let peer = Peer::Executor(name.into());
        assert_eq!(ask(&here, &peer, "").await, Err(CallError::Nobody));
        servers.push(
            there
                .serve(&peer, answering(move |_| ready(name.to_owned())))
                .await
                .unwrap(),
        );
        here.enqueue(name, &job(name)).await.unwrap();
    }
    for name in names.into_iter().rev() {
        assert_eq!(
            ask(&here, &Peer::Executor(name.into()), "").await.unwrap(),
            name
        );
        assert_eq!(there.jobs(name).await.next().await.job.run, name);
    }
}

async fn large_bodies_arrive_whole(here: Bus, there: Bus) {
    let text = large_text();
    let _server = there.serve(&Peer::Planner, echo()).await.unwrap();
    assert!(ask(&here, &Peer::Planner, &text).await.unwrap() == text);

    let mut jobs = there.jobs("ipam").await;
    let runs = [text.as_str(), "small", &text[1..]];
    for run in runs {
        here.enqueue("ipam", &job(run)).await.unwrap();
    }
    for run in runs {
        let delivery = jobs.next().await;
        assert!(delivery.job.run == run);
        delivery.ack().await;
    }
}

async fn handlers_continue_the_trace(here: Bus, there: Bus) {
    let trace_id = || {
        underpin_telemetry::inject()["traceparent"]
            .split('-')
            .nth(1)
            .unwrap()
            .to_owned()
    };
    let _server = there
        .serve(
            &Peer::Planner,
            answering(move |_| async move { trace_id() }),
        )
        .await
        .unwrap();
    let caller = info_span!("caller");
    let ours = caller.in_scope(trace_id);

    assert_eq!(
        ask(&here, &Peer::Planner, "")
            .instrument(caller.clone())
            .await
            .unwrap(),
        ours
    );
    assert_ne!(ask(&here, &Peer::Planner, "").await.unwrap(), ours);
    here.enqueue("ipam", &job(""))
        .instrument(caller)
        .await
        .unwrap();
    assert_eq!(
        there
            .jobs("ipam")
            .await
            .next()
            .await
            .span
            .in_scope(trace_id),
        ours
    );
}

async fn everything_can_be_delivered_twice(here: Bus, there: Bus) {
    let here = here.delivering_twice();
    let (router, begun, gate) = gated();
    gate.add_permits(9);
    let _server = there.serve(&Peer::Planner, router).await.unwrap();
    assert_eq!(ask(&here, &Peer::Planner, "hello").await.unwrap(), "hello");
    assert_eq!(begun.len(), 2);

    here.enqueue("ipam", &job("one")).await.unwrap();
    let mut jobs = there.jobs("ipam").await;
    let (first, second) = (jobs.next().await, jobs.next().await);
    assert_eq!([first.job, second.job], [job("one"), job("one")]);
}

async fn a_job_comes_again_until_it_is_acknowledged(here: Bus, there: Bus) {
    here.enqueue("ipam", &job("acknowledged")).await.unwrap();
    here.enqueue("ipam", &job("dropped")).await.unwrap();
    let mut jobs = there.jobs("ipam").await;
    jobs.next().await.ack().await;
    for _ in 0..3 {
        assert_eq!(jobs.next().await.job.run, "dropped");
    }
}

async fn a_worker_takes_no_job_that_it_did_not_ask_for(here: Bus, there: Bus) {
    let (mut busy, mut gave_up) = (there.jobs("ipam").await, there.jobs("ipam").await);
    tokio::select! {
        _ = gave_up.next() => panic!("the queue is empty"),
        () = tokio::time::sleep(Duration::from_millis(200)) => {}
    }
    let runs = ["a", "b", "c", "d"].map(String::from);
    for run in &runs {
        here.enqueue("ipam", &job(run)).await.unwrap();
    }
    let held = busy.next().await;
    let (mut free, mut taken) = (
        here.jobs("ipam").await,
        BTreeSet::from([held.job.run.clone()]),
    );
    while taken.len() < runs.len() {
        let delivery = free.next().await;
        delivery.ack().await;
        taken.insert(delivery.job.run);
    }
    assert_eq!(taken, runs.into());
}
