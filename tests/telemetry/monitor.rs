//! `/metrics`, `/ready` and `underpin health`.

use std::collections::BTreeMap;
use std::net::TcpListener;

use regex::Regex;
use rustix::process::Signal;
use serde_json::Value;
use underpin_lab::{Effect, Matcher, System};

use crate::campaigns::fleet;
use crate::support::{Deployment, RUNTIME, http_client, wait_until, writes_to};

const ADDRESS: &str = "UNDERPIN_MONITOR_ADDRESS";

/// The port of one replica.
struct Monitor {
    address: String,
}

impl Monitor {
    fn all_of(deployment: &Deployment, service: &str) -> Vec<Self> {
        let announced = Regex::new(r"readiness are at http://([\d.:]+)").unwrap();
        let monitor = |log: &String| Self {
            address: announced.captures(log).unwrap()[1].to_owned(),
        };
        deployment.logs_of(service).iter().map(monitor).collect()
    }

    fn of(deployment: &Deployment, service: &str) -> Self {
        Self::all_of(deployment, service).remove(0)
    }

    fn get(&self, path: &str) -> reqwest::Result<(u16, String)> {
        let request = http_client().get(format!("http://{}{path}", self.address));
        RUNTIME.block_on(async {
            let response = request.send().await?;
            Ok((response.status().as_u16(), response.text().await?))
        })
    }

    fn says(&self, status: u16, reason: &str) -> bool {
        let expected = (status, format!("{reason}\n"));
        self.get("/ready").is_ok_and(|reply| reply == expected)
    }

    #[track_caller]
    fn wait_for(&self, status: u16, reason: &str) {
        wait_until(&format!("/ready says {reason}"), || {
            self.says(status, reason)
        });
    }

    /// By series. Every line must be well formed.
    fn metrics(&self) -> BTreeMap<String, f64> {
        let (status, text) = self.get("/metrics").unwrap();
        assert_eq!(status, 200);
        assert!(text.ends_with("# EOF\n"));
        let sample = r#"^(underpin_[a-z_]+(?:\{(?:[a-z]+="[\w.+-]+",?)+\})?) (\S+)$"#;
        let sample = Regex::new(sample).unwrap();
        let parse = |line| {
            let (_, [series, value]) = sample.captures(line).expect(line).extract();
            (series.to_owned(), value.parse().expect(line))
        };
        let samples = text.lines().filter(|line| !line.starts_with("# "));
        samples.map(parse).collect()
    }
}

/// The sum, over all replicas, of the series that begin so.
fn total(deployment: &Deployment, service: &str, series: &str) -> usize {
    let monitors = Monitor::all_of(deployment, service);
    let samples = monitors.iter().flat_map(Monitor::metrics);
    let wanted = samples.filter(|(name, _)| name.starts_with(&format!("underpin_{series}")));
    wanted.map(|(_, value)| value as usize).sum()
}

fn monitored() -> Deployment {
    Deployment::start(&[(ADDRESS, "127.0.0.1:0")])
}

#[test]
#[ignore = "needs nats-server"]
fn real_metrics_follow_a_run_that_pauses_and_is_resumed() {
    let deployment = monitored();
    let scene = fleet().on(&deployment);
    scene.lab.clear_requests();
    let reaches = |service, series, value| {
        wait_until(&format!("{series} of {service} is {value}"), || {
            total(&deployment, service, series) == value
        });
    };

    let clone = scene.inject(writes_to("/clone$"), Effect::HoldTask);
    let start = scene.inject(writes_to("/status/start$"), Effect::FailTask);
    let apply = scene.apply_until("-on-failure=pause -var size=1", &clone);
    reaches("proxmox-executor", "busy_slots", 1);
    clone.release();
    apply.finish().exits(3);
    reaches("planner", r#"open_runs{status="paused"}"#, 1);

    start.release();
    scene.run("run resume").exits(0);
    reaches("planner", r#"runs_total{outcome="committed"}"#, 1);
    reaches("planner", "open_runs", 0);
    reaches("proxmox-executor", "busy_slots", 0);
    for (service, system) in [
        ("proxmox-executor", System::Proxmox),
        ("ipam", System::Netbox),
    ] {
        let requests = scene.lab.requests();
        let received = requests.iter().filter(|it| it.system == system).count();
        let counted = total(&deployment, service, "target_request_seconds_count");
        assert_eq!(counted, received, "{service}");
    }
    for (service, series) in [
        ("ipam", "job_seconds_count"),
        ("planner", "call_seconds_count"),
        ("state-store", "journal_commit_seconds_count"),
    ] {
        assert!(total(&deployment, service, series) > 0, "{series}");
    }
}

#[test]
#[ignore = "needs nats-server"]
fn real_readiness_follows_nats_a_drain_and_the_journal() {
    let mut deployment = monitored();
    let monitors = ["planner", "state-store", "ipam"].map(|it| Monitor::of(&deployment, it));
    let all_say = |status, reason| monitors.iter().for_each(|it| it.wait_for(status, reason));
    let [planner, store, ipam] = &monitors;
    let operator = fleet().with(ADDRESS, &planner.address);
    all_say(200, "ready");

    deployment.signal_nats(Signal::STOP);
    all_say(503, "cut off from NATS");
    operator.run("health").exits(1).says("cut off from NATS");
    assert_eq!(planner.metrics()["underpin_ready"], 0.0);
    deployment.signal_nats(Signal::CONT);
    all_say(200, "ready");
    wait_until("`health` agrees", || operator.run("health").code == Some(0));

    let scene = fleet().on(&deployment);
    let read = scene.inject(Matcher::any().system(System::Netbox), Effect::Hold);
    let mut plan = scene.start("plan");
    plan.wait_for("NetBox is asked", || read.hits() > 0);
    deployment.signal("ipam", Signal::TERM);
    ipam.wait_for(503, "draining");

    RUNTIME.block_on(async {
        let nats = async_nats::connect(&scene.environment["UNDERPIN_NATS_URL"]).await;
        let streams = async_nats::jetstream::new(nats.unwrap());
        let journal = underpin_bus::streams::JOURNAL_STREAM;
        streams.delete_stream(journal).await.unwrap();
    });
    store.wait_for(503, "cannot use the journal");
    deployment.kill("state-store");
    planner.wait_for(503, "no state store answers");
}

#[test]
fn a_service_that_cannot_start_says_why_in_json() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let scene = fleet()
        .with("UNDERPIN_LOG_FORMAT", "json")
        .with("UNDERPIN_LOG", "off")
        .with(ADDRESS, &taken.local_addr().unwrap().to_string());
    let serve = scene.run("serve planner").exits(1).says("cannot listen on");
    let line: Value = serde_json::from_str(&serve.stderr).unwrap();
    assert_eq!([&line["level"], &line["service"]], ["ERROR", "planner"]);

    let scene = scene.with("UNDERPIN_LOG_FORMAT", "xml");
    (scene.run("serve planner").exits(1)).says("must be text or json");
}

#[test]
fn health_needs_an_address_with_a_port() {
    let mut scene = fleet();
    for address in ["", "9464", "127.0.0.1:0"] {
        scene = scene.with(ADDRESS, address);
        (scene.run("health").exits(1)).says("as in 127.0.0.1:9464");
    }
}
