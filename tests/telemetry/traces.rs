//! One trace for a run, as a collector receives it.

use std::collections::BTreeSet;
use std::net::TcpListener;

use itertools::Itertools;
use serde_json::Value;
use underpin_lab::Effect;

use super::collector::{Collector, Span, without_parent};
use crate::campaigns::fleet;
use crate::support::{Deployment, Scene, example, wait_until, writes_to};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

fn traced(scene: Scene, collector: &Collector) -> Scene {
    scene.lab.clear_requests();
    let variables = collector.variables().into_iter();
    variables.fold(scene, |scene, (name, value)| scene.with(name, value))
}

fn mixed_fleet() -> Scene {
    Scene::new(&example("mixed-fleet"))
}

#[track_caller]
fn only_root(spans: &[Span]) -> &Span {
    let roots = without_parent(spans);
    assert_eq!(roots.len(), 1, "not one connected trace: {roots:#?}");
    roots[0]
}

/// The lab is the witness: each request that it got is a span, and there are no others.
#[track_caller]
fn assert_every_request_is_traced(scene: &Scene, spans: &[Span]) {
    let requests = scene.lab.requests().into_iter();
    let received = requests.map(|request| format!("{} {}", request.method, request.path));
    let traced = spans.iter().filter_map(|span| {
        let path = span.attributes.get("url.path")?;
        let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        Some(format!("{} {path}", span.name))
    });
    let (received, traced) = (received.sorted(), traced.sorted());
    assert!(received.len() > 0);
    assert_eq!(traced.collect_vec(), received.collect_vec());
}

#[track_caller]
fn assert_discreet(scene: &Scene, collector: &Collector) {
    let export = String::from_utf8_lossy(&collector.raw()).into_owned();
    let is_secret = |name: &str| ["SECRET", "PASSWORD", "API_TOKEN"].map(|it| name.ends_with(it));
    let environment = scene.environment.iter();
    let secrets = environment.filter(|(name, _)| is_secret(name).contains(&true));
    let secrets = secrets.collect_vec();
    assert!(secrets.len() >= 3, "the lab has a secret for each system");
    for (name, secret) in secrets {
        assert!(!export.contains(secret), "{name} is in the trace");
    }
    for span in collector.spans() {
        let has_query = span.attributes.values().any(|value| value.contains('?'));
        assert!(!has_query, "{span:?}");
    }
}

/// The services on the way from the root down to a request whose path ends so.
fn services_above<'a>(spans: &'a [Span], path: &str) -> Vec<&'a str> {
    let is_request = |span: &&Span| {
        let requested = span.attributes.get("url.path");
        requested.is_some_and(|requested| requested.ends_with(path))
    };
    let parent = |child: &&Span| spans.iter().find(|span| span.id == child.parent);
    let upwards = std::iter::successors(spans.iter().find(is_request), parent).collect_vec();
    let downwards = upwards.into_iter().rev().map(|span| span.service.as_str());
    downwards.dedup().collect()
}

#[test]
fn an_embedded_apply_is_one_trace_with_every_request() {
    let collector = Collector::start();
    let scene = traced(mixed_fleet(), &collector);
    scene.apply("").exits(0);

    let spans = collector.spans();
    let root = only_root(&spans);
    assert_eq!([&root.name, &root.parent], ["underpin apply", ""]);
    assert_eq!(root.attributes["process.exit.code"], "0");
    assert_every_request_is_traced(&scene, &spans);
    assert_discreet(&scene, &collector);
}

#[test]
fn a_command_that_fails_joins_the_trace_of_its_caller() {
    let (trace, caller) = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331");
    let collector = Collector::start();
    let scene = traced(fleet(), &collector).with("TRACEPARENT", &format!("00-{trace}-{caller}-01"));
    scene.write("broken.tf", "resource {");
    scene.run("validate").exits(1);

    let spans = collector.spans();
    let root = only_root(&spans);
    assert_eq!([&root.trace, &root.parent], [trace, caller]);
    assert_eq!(root.attributes["process.exit.code"], "1");
}

#[test]
fn a_collector_that_is_silent_or_misnamed_harms_no_command() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", silent.local_addr().unwrap());
    let scene = fleet().with(ENDPOINT, &endpoint);
    scene.run("validate").exits(0).never_says("traces");

    let scene = scene.with("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    (scene.run("validate").exits(0)).says("must be http/protobuf");

    let scene = scene.with(ENDPOINT, "user:hunter2@127.0.0.1");
    (scene.run("validate").exits(0))
        .says("no traces are exported")
        .never_says("hunter2");
}

#[test]
#[ignore = "needs nats-server"]
fn real_deployed_apply_is_one_trace_from_the_command_to_each_target() {
    let collector = Collector::start();
    let mut variables = collector.variables();
    // With the monitor on, readiness checks are among the calls that must start no trace.
    variables.push(("UNDERPIN_MONITOR_ADDRESS", "127.0.0.1:0"));
    let mut deployment = Deployment::start(&variables);
    let scene = traced(mixed_fleet().on(&deployment), &collector);
    scene.apply("").exits(0);
    deployment.stop();

    let spans = collector.spans();
    assert_eq!(only_root(&spans).name, "underpin apply");
    for (path, executor) in [
        ("/clone", "underpin-proxmox-executor"),
        ("/action/recomposeVApp", "underpin-vcd-executor"),
        ("/available-ips/", "underpin-ipam"),
    ] {
        let expected = ["underpin-cli", "underpin-planner", executor];
        assert_eq!(services_above(&spans, path), expected, "{path}");
    }
    let services: BTreeSet<_> = spans.iter().map(|span| span.service.as_str()).collect();
    assert!(services.contains("underpin-state-store"), "{services:?}");
    assert_every_request_is_traced(&scene, &spans);
    assert_discreet(&scene, &collector);
}

#[test]
#[ignore = "needs nats-server"]
fn real_run_stays_in_its_trace_under_another_planner_and_json_logs_name_that_trace() {
    let collector = Collector::start();
    let mut variables = collector.variables();
    variables.extend([("UNDERPIN_LOG_FORMAT", "json"), ("UNDERPIN_LOG", "debug")]);
    let mut deployment = Deployment::start(&variables);
    let scene = traced(fleet().on(&deployment), &collector);
    let clone = scene.inject(writes_to("/clone$"), Effect::HoldTask);
    let apply = scene.apply_until("-var size=1", &clone);
    deployment.kill("planner");
    deployment.start_missing();
    wait_until("another planner has the run", || {
        deployment.times_logged("picked up the run") > 0
    });
    clone.release();
    apply.finish().exits(0);
    let is_under_a_run = |spans: &[Span]| {
        let above_start = services_above(spans, "/status/start");
        above_start.ends_with(&["underpin-planner", "underpin-proxmox-executor"])
    };
    wait_until("the spans have come", || is_under_a_run(&collector.spans()));
    let trace = collector.trace_of("apply");
    assert!(is_under_a_run(&trace));

    let services = ["planner", "state-store", "ipam", "proxmox-executor"];
    let logs = services.iter().flat_map(|it| deployment.logs_of(it));
    // The last line may be half written.
    let whole_lines = |log: String| log[..=log.rfind('\n').unwrap()].to_owned();
    let logs: String = logs.map(whole_lines).collect();
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
    let lines: Vec<Value> = logs.lines().map(parse).collect();
    let is_ready = |line: &Value| line["message"] == "ipam is ready" && line["service"] == "ipam";
    assert!(lines.iter().any(is_ready), "{logs}");
    let ids = lines.iter().filter_map(|line| line["trace_id"].as_str());
    assert!(ids.into_iter().contains(trace[0].trace.as_str()), "{logs}");
}
