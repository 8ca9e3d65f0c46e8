use super::layout::Layout;
use serde_json::{Value as Json, json};
use std::collections::BTreeMap;
use underpin_executor::testing::{Harness, Step};
use underpin_executor::{Action, Object, Operation, Presence, Subject};
use underpin_values::{Type, Value};

const POOL: &str = "underpin_ip_pool.this";
const ADDRESS: &str = "underpin_ip_address.this";

struct Store {
    kit: Harness,
    body: Json,
    pool: Object,
}

fn harness() -> Harness {
    Harness::new(crate::executor(), "pools", json!({}), BTreeMap::new())
}

fn pool(cidr: &str, reserved: &[&str]) -> Json {
    json!({"name": "lan", "cidr": cidr, "gateway": null, "reserved": reserved})
}

fn ip(object: &Object) -> &str {
    object.attributes.get("address").as_str().unwrap()
}

async fn planned(kit: &Harness, operation: Operation, subject: &Subject) -> Step {
    Step::new(operation, subject, &kit.plan(subject).await)
}

impl Store {
    async fn new(cidr: &str) -> Self {
        let (kit, body) = (harness(), pool(cidr, &[]));
        let pool = kit
            .apply(&kit.subject(POOL, None, Some(body.clone())))
            .await;
        let pool = pool.unwrap().unwrap();
        Self { kit, body, pool }
    }

    fn address(&self, stored: Option<&Object>, description: &str) -> Subject {
        let body = json!({"pool": self.body, "description": description});
        (self.kit).subject(&format!("{ADDRESS}_{description}"), stored, Some(body))
    }

    async fn creation(&self, description: &str) -> Step {
        planned(
            &self.kit,
            Operation::Create,
            &self.address(None, description),
        )
        .await
    }

    async fn take(&self, description: &str) -> Object {
        let taken = self.kit.apply(&self.address(None, description)).await;
        taken.unwrap().unwrap()
    }

    async fn release(&self, address: &Object) {
        let subject = self.kit.subject(ADDRESS, Some(address), None);
        self.kit.apply(&subject).await.unwrap();
    }

    fn reshaped(&self, cidr: &str, reserved: &[&str]) -> Subject {
        (self.kit).subject(POOL, Some(&self.pool), Some(pool(cidr, reserved)))
    }

    async fn read(&self, attribute: &str) -> Value {
        let pool = self.kit.read("underpin_ip_pool", json!({"name": "lan"}));
        pool.await.unwrap().get(attribute).clone()
    }

    async fn held(&self) -> Vec<String> {
        let line = |(ip, holder): (&String, &Value)| format!("{ip} {}", holder.as_str().unwrap());
        self.read("addresses")
            .await
            .entries()
            .iter()
            .map(line)
            .collect()
    }
}

#[test]
fn special_and_reserved_addresses_are_not_usable() {
    let check = |body: Json, expected: &str| {
        let layout = Layout::parse(&Value::from_json(&body)).unwrap().unwrap();
        let usable: Vec<_> = layout
            .usable()
            .addresses()
            .map(|ip| ip.to_string())
            .collect();
        assert_eq!(usable.join(" "), expected);
        assert_eq!(layout.usable().count(), usable.len() as u128);
        assert_eq!(Layout::parse(&layout.arguments()).unwrap(), Some(layout));
    };
    let reserved = ["10.0.0.8/30", "10.0.0.3 - 10.0.0.9", "10.0.0.13"];
    let busy = json!({"cidr": "10.0.0.0/28", "gateway": "10.0.0.1", "reserved": reserved});
    check(busy, "10.0.0.2 10.0.0.12 10.0.0.14");
    check(pool("10.0.0.0/31", &[]), "10.0.0.0 10.0.0.1");
    check(pool("255.255.255.255/32", &[]), "255.255.255.255");
    check(
        json!({"cidr": "fd00::/126", "gateway": "fe80::1"}),
        "fd00::1 fd00::2 fd00::3",
    );
    let top = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:fff";
    check(
        pool(&format!("{top}e/127"), &[&format!("{top}f")]),
        &format!("{top}e"),
    );
}

#[tokio::test]
async fn bad_arguments_are_named() {
    let kit = harness();
    for (body, expected) in [
        (pool("10.0.0.0", &[]), "not a network"),
        (pool("10.0.0.1/24", &[]), "host bits"),
        (pool("::/0", &[]), "IPv4-mapped"),
        (pool("10.0.0.0/24", &["10.0.0.9-10.0.0.1"]), "not a range"),
        (pool("10.0.0.0/24", &["10.0.1.1"]), "not a range"),
        (
            json!({"name": "a", "cidr": "10.0.0.0/24", "gateway": "fe80::1"}),
            "gateway",
        ),
        (
            json!({"name": "a/held", "cidr": "10.0.0.0/24"}),
            "cannot name",
        ),
    ] {
        let refusal = kit.apply(&kit.subject(POOL, None, Some(body))).await;
        assert!(
            refusal.unwrap_err().summary.contains(expected),
            "{expected}"
        );
    }
}

#[tokio::test]
async fn released_addresses_are_reused_last_and_oldest_first() {
    let store = Store::new("10.0.0.0/29").await;
    let [a, b, c] = [
        store.take("a").await,
        store.take("b").await,
        store.take("c").await,
    ];
    for address in [&c, &a, &b] {
        store.release(address).await;
    }
    let reserving = store.reshaped("10.0.0.0/29", &["10.0.0.3"]);
    store.kit.apply(&reserving).await.unwrap();
    let mut order = Vec::new();
    for holder in ["d", "e", "f", "g", "h"] {
        order.push(ip(&store.take(holder).await).replace("10.0.0.", ""));
    }
    assert_eq!(order, ["4", "5", "6", "1", "2"]);
}

#[tokio::test]
async fn a_batch_costs_the_same_in_any_pool_however_full() {
    let mut costs = Vec::new();
    for cidr in ["10.0.0.0/24", "fd00::/64"] {
        let store = Store::new(cidr).await;
        for _ in 0..3 {
            let subjects: Vec<_> = (0..80)
                .map(|n| store.address(None, &n.to_string()))
                .collect();
            store.kit.take_cell_traffic();
            let plans = store.kit.compare(&subjects).await.unwrap();
            let step = |(subject, plan)| Step::new(Operation::Create, subject, plan);
            let mut steps: Vec<_> = subjects.iter().zip(&plans).map(step).collect();
            assert!(
                store
                    .kit
                    .run_batch(&mut steps)
                    .await
                    .iter()
                    .all(Result::is_ok)
            );
            let cost = store.kit.take_cell_traffic();
            costs.push((cost.requests, cost.cells_read, cost.cells_written));
        }
        assert_eq!(store.held().await.len(), 240);
    }
    assert_eq!(costs, [(4, 82, 81); 6]);
}

#[tokio::test]
async fn exhaustion_fails_the_plan_or_the_loser_of_a_race() {
    let store = Store::new("10.0.0.0/30").await;
    store.take("a").await;
    let subjects = [store.address(None, "b"), store.address(None, "c")];
    let plans = store.kit.compare(&subjects).await.unwrap();
    assert_eq!(plans[0].first_error(), None);
    assert!(plans[1].first_error().unwrap().detail.contains("1 of 2"));

    let mut loser = store.creation("b").await;
    store.take("c").await;
    let failure = store.kit.run(&mut loser).await.unwrap_err();
    assert!(failure.problem.summary.contains("exhausted"));
    store.kit.undo(&mut loser).await.unwrap();
    assert_eq!(store.held().await, ["10.0.0.1 a", "10.0.0.2 c"]);
}

#[tokio::test]
async fn a_repeated_create_finds_its_address_and_an_undo_frees_it() {
    let store = Store::new("10.0.0.0/24").await;
    let mut step = store.creation("a").await;
    store.kit.cut_after(1);
    store.kit.run(&mut step).await.unwrap_err();
    assert_eq!(store.held().await, ["10.0.0.1 a"]);
    let made = store.kit.run(&mut step).await.unwrap().object.unwrap();
    assert_eq!(made.attributes.get("cidr").as_str(), Some("10.0.0.1/24"));
    assert!(
        store
            .kit
            .sweep(&step, Some(&made))
            .await
            .unwrap()
            .is_empty()
    );
    assert_eq!(store.held().await, ["10.0.0.1 a"]);
    store.kit.undo(&mut step).await.unwrap();
    assert!(store.held().await.is_empty());
}

#[tokio::test]
async fn a_sweep_frees_what_an_abandoned_run_took() {
    let store = Store::new("10.0.0.0/24").await;
    let mut step = store.creation("a").await;
    store.kit.run(&mut step).await.unwrap();
    assert_eq!(store.kit.sweep(&step, None).await.unwrap().len(), 1);
    assert!(store.held().await.is_empty());
}

#[tokio::test]
async fn no_swap_lands_after_its_step_is_undone() {
    let store = Store::new("10.0.0.0/24").await;
    let (kit, held) = (&store.kit, store.take("a").await);
    let other_pool = json!({"name": "other", "cidr": "10.1.0.0/24"});
    for (operation, subject) in [
        (Operation::Create, store.address(None, "b")),
        (Operation::Update, store.address(Some(&held), "b")),
        (Operation::Delete, kit.subject(ADDRESS, Some(&held), None)),
        (Operation::Create, kit.subject(POOL, None, Some(other_pool))),
        (Operation::Update, store.reshaped("10.0.0.0/23", &[])),
    ] {
        let mut step = planned(kit, operation, &subject).await;
        kit.delay_next_swap();
        kit.run(&mut step).await.unwrap_err();
        kit.undo(&mut step).await.unwrap();
        assert!(!kit.land_delayed_swap().await, "{operation:?} {subject:?}");
    }
    assert_eq!(store.held().await, ["10.0.0.1 a"]);
}

#[tokio::test]
async fn a_stale_release_does_not_hit_the_next_holder() {
    let store = Store::new("10.0.0.1/32").await;
    let (kit, first) = (&store.kit, store.take("a").await);
    let leaving = kit.subject(ADDRESS, Some(&first), None);
    let mut release = planned(kit, Operation::Delete, &leaving).await;
    kit.delay_next_swap();
    kit.run(&mut release).await.unwrap_err();
    kit.run(&mut release).await.unwrap();
    store.take("b").await;
    assert!(!kit.land_delayed_swap().await);
    kit.run(&mut release).await.unwrap();
    kit.undo(&mut release).await.unwrap_err();
    assert_eq!(kit.plan(&leaving).await.presence, Presence::Absent);
    assert_eq!(store.held().await, ["10.0.0.1 b"]);
}

#[tokio::test]
async fn updates_keep_the_address_and_are_undone_after_any_number_of_attempts() {
    let store = Store::new("10.0.0.0/24").await;
    let (kit, held) = (&store.kit, store.take("a").await);
    let subjects = [
        store.address(Some(&held), "b"),
        store.reshaped("10.0.0.0/23", &[]),
    ];
    let mut steps = Vec::new();
    for subject in &subjects {
        steps.push(planned(kit, Operation::Update, subject).await);
    }
    kit.run_batch(&mut steps).await;
    kit.run_batch(&mut steps).await;
    assert_eq!(store.held().await, ["10.0.0.1 b"]);
    assert_eq!(store.read("prefix_length").await.as_u64(), Some(23));
    kit.undo_batch(&mut steps).await;
    assert_eq!(store.held().await, ["10.0.0.1 a"]);
    assert_eq!(store.read("prefix_length").await.as_u64(), Some(24));
}

#[tokio::test]
async fn a_pool_is_not_taken_from_under_its_holders_even_after_the_plan() {
    let store = Store::new("10.0.0.0/24").await;
    let kit = &store.kit;
    let leaving = kit.subject(POOL, Some(&store.pool), None);
    let shrinking = store.reshaped("10.0.0.128/25", &[]);
    let mut delete = planned(kit, Operation::Delete, &leaving).await;
    let mut shrink = planned(kit, Operation::Update, &shrinking).await;
    let held = store.take("a").await;
    for (subject, step) in [(&leaving, &mut delete), (&shrinking, &mut shrink)] {
        assert!(
            kit.apply(subject)
                .await
                .unwrap_err()
                .summary
                .contains("in use")
        );
        assert_eq!(
            kit.run(step).await.unwrap_err().problem.detail,
            "10.0.0.1 (a)"
        );
    }
    store.release(&held).await;
    kit.run(&mut delete).await.unwrap();
    assert_eq!(kit.cells().under("ip-pool/").await.unwrap().len(), 1);
}

#[tokio::test]
async fn another_stacks_pool_of_the_same_name_is_left_alone() {
    let kit = harness();
    let subject = kit.subject(POOL, None, Some(pool("10.0.0.0/24", &[])));
    let mut loser = planned(&kit, Operation::Create, &subject).await;
    let winner = kit.apply(&subject).await.unwrap();
    assert_eq!(kit.plan(&subject).await.clashes.len(), 1);
    kit.run(&mut loser).await.unwrap_err();
    kit.undo(&mut loser).await.unwrap();
    let kept = kit.subject(POOL, winner.as_ref(), None);
    assert_eq!(kit.plan(&kept).await.presence, Presence::Present);
}

#[tokio::test]
async fn no_address_is_taken_from_another_network_than_was_planned() {
    let store = Store::new("10.0.0.0/24").await;
    let mut step = store.creation("a").await;
    store
        .kit
        .apply(&store.reshaped("10.9.0.0/16", &[]))
        .await
        .unwrap();
    let failure = store.kit.run(&mut step).await.unwrap_err();
    assert!(failure.problem.summary.contains("changed to 10.9.0.0/16"));
}

#[tokio::test]
async fn an_address_stays_while_its_pools_network_is_unknown() {
    let store = Store::new("10.0.0.0/24").await;
    let mut subject = store.address(Some(&store.take("a").await), "a");
    let config = subject.config.take().unwrap();
    let pool = config
        .get("pool")
        .with("cidr", Value::unknown(Type::String));
    subject.config = Some(config.with("pool", pool));
    let plan = store.kit.plan(&subject).await;
    assert_eq!(plan.action, Action::Update);
    assert_eq!(plan.planned.get("address").as_str(), Some("10.0.0.1"));
}

#[tokio::test]
async fn a_sensitive_description_is_kept_from_other_stacks() {
    let store = Store::new("10.0.0.0/24").await;
    let mut subject = store.address(None, "a");
    let secret = Value::from("hunter2").marked_if(true);
    subject.config = subject
        .config
        .map(|config| config.with("description", secret));
    subject.stored = store.kit.apply(&subject).await.unwrap();
    assert_eq!(store.held().await, ["10.0.0.1 (sensitive)"]);
    assert_eq!(store.kit.plan(&subject).await.action, Action::None);
}

#[tokio::test]
async fn imports_match_their_files() {
    let store = Store::new("fd00::/64").await;
    store.take("a").await;
    let import = |type_name, id| store.kit.import(type_name, id, json!({}));
    let address = import("underpin_ip_address", "lan/fd00:0::1")
        .await
        .unwrap();
    let pool = import("underpin_ip_pool", "lan").await.unwrap();
    let pool = store
        .kit
        .subject(POOL, Some(&pool), Some(store.body.clone()));
    for subject in [store.address(Some(&address), "a"), pool] {
        let plan = store.kit.plan(&subject).await;
        assert_eq!(
            (plan.presence, plan.action),
            (Presence::Present, Action::None)
        );
    }
    import("underpin_ip_address", "lan/fd00::2")
        .await
        .unwrap_err();
    import("underpin_ip_pool", "wan").await.unwrap_err();
}
