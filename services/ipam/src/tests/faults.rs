use super::*;
use underpin_executor::{FailureKind, Presence};
use underpin_lab::{Effect, Fault, FaultHandle, Matcher};
use underpin_values::{Type, Value};

fn inject(lab: &Lab, when: Matcher, effect: Effect) -> FaultHandle {
    lab.inject(Fault { when, effect })
}

async fn allocation(site: &Site) -> Step {
    let body = json!({"prefix_id": site.prefix("192.0.2.0/24").await, "description": "web"});
    site.step(Operation::Create, ALLOCATED, None, Some(body))
        .await
}

#[tokio::test]
async fn no_fault_at_any_request_leaks_or_doubles_an_address() {
    for effect in [
        Effect::LoseReply,
        Effect::DropRequest,
        Effect::Refuse { status: 502 },
    ] {
        for (nth, resumes) in [(1, true), (1, false), (2, true), (2, false)] {
            let (lab, site) = lab().await;
            let mut step = allocation(&site).await;
            inject(&lab, Matcher::writes().nth(nth), effect);
            assert_eq!(
                site.kit.run(&mut step).await.unwrap_err().kind,
                FailureKind::Unknown
            );
            if resumes {
                site.kit.run(&mut step).await.unwrap();
                assert_eq!(site.contents().await[1..], ["192.0.2.1/24 web"]);
            }
            site.kit.undo(&mut step).await.unwrap();
            assert_eq!(site.contents().await.len(), 1, "{effect:?} at write {nth}");
        }
    }
}

/// Does what a copy of the step's request would, had it been held up on the way.
async fn land_late(site: &Site, step: &Step) {
    let path = format!(
        "ipam/prefixes/{}/available-ips/",
        step.config.get("prefix_id")
    );
    site.add(&path, json!({"description": step.marker.append_to("web")}))
        .await;
}

#[tokio::test]
async fn a_request_that_lands_during_the_retry_leaves_the_lowest_id() {
    let (lab, site) = lab().await;
    let mut step = allocation(&site).await;
    inject(&lab, Matcher::writes().nth(1), Effect::DropRequest);
    site.kit.run(&mut step).await.unwrap_err();
    let retry = inject(
        &lab,
        Matcher::writes().method("POST").nth(1),
        Effect::HoldBefore,
    );
    let first = step.clone();
    let (outcome, ()) = tokio::join!(site.kit.run(&mut step), async {
        retry.reached().await;
        land_late(&site, &first).await;
        retry.release();
    });
    assert_eq!(
        text(&outcome.unwrap().object.unwrap(), "ip_address"),
        "192.0.2.1/24"
    );
    assert_eq!(site.contents().await[1..], ["192.0.2.1/24 web"]);
}

#[tokio::test]
async fn a_request_that_lands_after_the_run_is_swept() {
    let (_lab, site) = lab().await;
    let mut step = allocation(&site).await;
    let kept = site.kit.run(&mut step).await.unwrap().object;
    land_late(&site, &step).await;
    assert_eq!(
        site.kit.sweep(&step, kept.as_ref()).await.unwrap(),
        ["IP address 192.0.2.2/24"]
    );
    assert!(
        site.kit
            .sweep(&step, kept.as_ref())
            .await
            .unwrap()
            .is_empty()
    );
    assert_eq!(site.contents().await[1..], ["192.0.2.1/24 web"]);
}

#[tokio::test]
async fn a_refused_create_is_undone_without_netbox() {
    let (lab, site) = lab().await;
    let mut step = allocation(&site).await;
    inject(&lab, Matcher::any(), Effect::Refuse { status: 503 });
    assert_eq!(
        site.kit.run(&mut step).await.unwrap_err().kind,
        FailureKind::Transient
    );
    site.kit.undo(&mut step).await.unwrap();
}

#[tokio::test]
async fn silence_and_refusal_are_never_absence() {
    let (lab, site) = lab().await;
    let made = site
        .kit
        .run(&mut allocation(&site).await)
        .await
        .unwrap()
        .object
        .unwrap();
    let subject = site.kit.subject(ALLOCATED, Some(&made), None);
    let mut delete = site
        .step(Operation::Delete, ALLOCATED, Some(&made), None)
        .await;
    let elsewhere = format!("{}/elsewhere", site.environment["NETBOX_SERVER_URL"]);
    for settings in [
        json!({"api_token": "blind"}),
        json!({"api_token": "wrong"}),
        json!({"server_url": elsewhere}),
    ] {
        let kit = site.kit_with(settings);
        assert_eq!(kit.plan(&subject).await.presence, Presence::Unreachable);
        kit.run(&mut delete).await.unwrap_err();
    }
    for effect in [
        Effect::DropRequest,
        Effect::Refuse { status: 404 },
        Effect::Refuse { status: 500 },
    ] {
        inject(&lab, Matcher::any(), effect);
        assert_eq!(
            site.kit.plan(&subject).await.presence,
            Presence::Unreachable
        );
        lab.heal();
    }
    let (_other, empty) = super::lab().await;
    let plan = empty.kit.plan(&subject).await;
    assert!(plan.first_error().unwrap().summary.contains("was made in"));
}

#[tokio::test]
async fn a_reused_id_is_left_alone() {
    let (_lab, site) = lab().await;
    let made = site
        .kit
        .run(&mut allocation(&site).await)
        .await
        .unwrap()
        .object
        .unwrap();
    let mut private: Json = made.private().unwrap().unwrap();
    private["identity"]["created"] = "2001-01-01T00:00:00Z".into();
    let mut delete = site
        .step(Operation::Delete, ALLOCATED, Some(&made), None)
        .await;
    delete.object = Some(made.with_private(&private));
    let plan = site
        .kit
        .plan(&site.kit.subject(ALLOCATED, delete.object.as_ref(), None))
        .await;
    assert_eq!(
        (plan.presence, plan.action),
        (Presence::Foreign, Action::None)
    );
    site.kit.run(&mut delete).await.unwrap();
    assert_eq!(site.contents().await[1..], ["192.0.2.1/24 web"]);
}

#[tokio::test]
async fn fifty_addresses_take_two_writes_and_one_read() {
    let (lab, site) = lab().await;
    let body = json!({"prefix_id": site.prefix("192.0.2.0/24").await});
    let mut steps = Vec::new();
    for _ in 0..50 {
        steps.push(
            site.step(Operation::Create, ALLOCATED, None, Some(body.clone()))
                .await,
        );
    }
    lab.clear_requests();
    site.kit.run_batch(&mut steps).await;
    let subjects: Vec<_> = steps
        .iter()
        .map(|step| {
            site.kit
                .subject(ALLOCATED, step.object.as_ref(), Some(body.clone()))
        })
        .collect();
    let plans = site.kit.compare(&subjects).await.unwrap();
    assert!(plans.iter().all(|plan| plan.action == Action::None));
    let requests = lab
        .requests()
        .into_iter()
        .filter(|request| !request.path.contains("vrfs"));
    assert_eq!(
        requests.map(|request| request.method).collect::<Vec<_>>(),
        ["POST", "PATCH", "GET"]
    );
}

#[tokio::test]
async fn default_tags_come_and_go_with_the_provider_block() {
    let (_lab, site) = lab().await;
    let tagging = site.kit_with(json!({"default_tags": [site.tag]}));
    let body = json!({"prefix": "192.0.2.0/24", "status": "active"});
    let made = tagging
        .apply(&tagging.subject(PREFIX, None, Some(body.clone())))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        made.attributes.get("tags_all"),
        &Value::string_set([&site.tag])
    );
    assert!(made.attributes.get("tags").elements().is_empty());
    assert_eq!(
        tagging
            .plan(&tagging.subject(PREFIX, Some(&made), Some(body.clone())))
            .await
            .action,
        Action::None
    );
    assert_eq!(
        site.plan(PREFIX, Some(&made), body.clone())
            .await
            .differences[0]
            .argument,
        "tags_all"
    );
    let plain = site.apply(PREFIX, Some(&made), body).await;
    assert!(plain.attributes.get("tags_all").elements().is_empty());
}

#[tokio::test]
async fn an_unknown_parent_plans_the_worst_and_is_checked_once_known() {
    let (_lab, site) = lab().await;
    let body = json!({"prefix_id": site.prefix("192.0.2.0/32").await});
    let made = site.apply(ALLOCATED, None, body.clone()).await;
    let known = site.kit.config("netbox_available_ip_address", body);
    let mut subject = site.kit.subject(ALLOCATED, Some(&made), None);
    subject.config = Some(known.with("prefix_id", Value::unknown(Type::Number)));
    let plan = site.kit.plan(&subject).await;
    assert_eq!(plan.action, Action::Replace);
    let mut step = Step::new(Operation::Create, &subject, &plan);
    step.config = known;
    assert_eq!(
        site.kit.run(&mut step).await.unwrap_err().problem.summary,
        "prefix 192.0.2.0/32 is exhausted"
    );
}

#[tokio::test]
async fn a_bad_server_url_is_refused_without_being_repeated() {
    let (_lab, site) = lab().await;
    for url in [
        "http://me:hunter2@127.0.0.1",
        "ftp://127.0.0.1",
        "http://127.0.0.1/api/",
        "http://",
    ] {
        let problem = site
            .kit_with(json!({"server_url": url}))
            .read("netbox_prefix", json!({}))
            .await
            .unwrap_err();
        assert!(
            problem.summary.starts_with("the provider's `server_url`")
                && !problem.to_string().contains(url)
        );
    }
}

#[tokio::test]
async fn a_list_is_not_deleted_again_while_netbox_may_be_at_it() {
    let (lab, site) = lab().await;
    let body = json!({"prefix_id": site.prefix("192.0.2.0/24").await});
    let mut steps = Vec::new();
    for _ in 0..3 {
        let address = site.apply(ALLOCATED, None, body.clone()).await;
        let step = site.step(Operation::Delete, ALLOCATED, Some(&address), None);
        steps.push(step.await);
    }
    let first = inject(&lab, Matcher::writes().nth(1), Effect::HoldBefore);
    tokio::select! {
        _ = site.kit.run_batch(&mut steps) => panic!("the delete was not held"),
        _ = first.reached() => {}
    }
    let earlier = lab.requests().len();
    let retry = inject(&lab, Matcher::writes().nth(1), Effect::HoldBefore);
    let (outcomes, ()) = tokio::join!(site.kit.run_batch(&mut steps), async {
        retry.reached().await;
        first.release();
        while site.contents().await.len() > 1 {}
        retry.release();
    });
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
    let writes = lab.requests().into_iter().skip(earlier);
    let writes = writes.filter(|request| request.is_write);
    let sizes: Vec<_> = writes
        .map(|write| write.body.as_array().unwrap().len())
        .collect();
    assert_eq!(sizes, [1]);
}
