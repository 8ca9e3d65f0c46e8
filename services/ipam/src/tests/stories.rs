use super::*;
use underpin_executor::{FailureKind, Presence};
use underpin_values::{Path, Value};

on_both! {
    an_address_is_allocated_changed_replaced_and_released,
    prefixes_nest_down_to_single_hosts,
    a_batch_is_allocated_in_order_and_undone,
    a_cut_create_is_adopted_or_removed,
    drift_is_corrected_and_an_update_undone,
    the_plan_says_what_netbox_would_refuse,
    existing_objects_are_found_and_imported,
    a_refused_item_is_blamed_alone,
}

async fn an_address_is_allocated_changed_replaced_and_released(site: &Site) {
    let (first, second) = (
        site.prefix("192.0.2.0/28").await,
        site.prefix("2001:db8::/64").await,
    );
    let long = "é".repeat(200);
    let body = json!({"prefix_id": first, "description": long, "dns_name": "Web.Example.COM", "role": "vip", "tags": [site.tag]});
    let made = site.apply(ALLOCATED, None, body).await;
    assert_eq!(site.contents().await[2], format!("192.0.2.1/28 {long}"));
    assert_eq!(made.attributes.get("vrf_id"), &Value::from(site.vrf));

    let bare = site
        .apply(ALLOCATED, Some(&made), json!({"prefix_id": first}))
        .await;
    assert_eq!(text(&bare, "id"), text(&made, "id"));
    let live = &site.all("ip-addresses").await[0];
    let cleared = json!([
        live["description"],
        live["dns_name"],
        live["role"],
        live["tags"]
    ]);
    assert_eq!(cleared, json!(["", "", null, []]));

    let moved = site
        .apply(ALLOCATED, Some(&bare), json!({"prefix_id": second}))
        .await;
    assert_eq!(site.contents().await[2..], ["2001:db8::1/64"]);

    let mut delete = site
        .step(Operation::Delete, ALLOCATED, Some(&moved), None)
        .await;
    for _ in 0..2 {
        site.kit.run(&mut delete).await.unwrap();
    }
    assert_eq!(site.contents().await.len(), 2);
    let plan = site
        .plan(ALLOCATED, Some(&moved), json!({"prefix_id": second}))
        .await;
    assert_eq!(
        (plan.presence, plan.action),
        (Presence::Absent, Action::Create)
    );
}

async fn prefixes_nest_down_to_single_hosts(site: &Site) {
    let (v4, v6) = (
        site.prefix("198.51.100.0/24").await,
        site.prefix("2001:db8::/48").await,
    );
    let carve = |parent: Json, length: u8| json!({"parent_prefix_id": parent, "prefix_length": length, "status": "reserved", "tags": [site.tag]});
    site.apply(CARVED, None, carve(v6.into(), 56)).await;
    let body = json!({"prefix": "2001:DB8:0:0::/64", "status": "active", "vrf_id": site.vrf, "description": " loopbacks "});
    let loopbacks = site.apply(PREFIX, None, body).await;
    for (parent, length) in [(json!(v4), 32), (json!(text(&loopbacks, "id")), 128)] {
        let host = site.apply(CARVED, None, carve(parent, length)).await;
        site.apply(ALLOCATED, None, json!({"prefix_id": text(&host, "id")}))
            .await;
    }
    let expected = [
        "2001:db8::/56",
        "2001:db8::/64 loopbacks",
        "198.51.100.0/32",
        "2001:db8::/128",
        "198.51.100.0/32",
        "2001:db8::/128",
    ];
    assert_eq!(site.contents().await[2..], expected);
}

async fn a_batch_is_allocated_in_order_and_undone(site: &Site) {
    let pools = [
        site.prefix("192.0.2.0/28").await,
        site.prefix("203.0.113.0/28").await,
    ];
    let body =
        |index: usize| json!({"prefix_id": pools[index % 2], "description": index.to_string()});
    let subjects: Vec<_> = (0..4)
        .map(|index| {
            site.kit
                .subject(&format!("{ALLOCATED}[{index}]"), None, Some(body(index)))
        })
        .collect();
    let plans = site.kit.compare(&subjects).await.unwrap();
    let mut steps: Vec<_> = subjects
        .iter()
        .zip(&plans)
        .map(|(subject, plan)| Step::new(Operation::Create, subject, plan))
        .collect();
    let made: Vec<_> = site
        .kit
        .run_batch(&mut steps)
        .await
        .into_iter()
        .map(|outcome| outcome.unwrap().object.unwrap())
        .collect();
    let addresses: Vec<_> = made
        .iter()
        .map(|object| text(object, "ip_address"))
        .collect();
    assert_eq!(
        addresses,
        [
            "192.0.2.1/28",
            "203.0.113.1/28",
            "192.0.2.2/28",
            "203.0.113.2/28"
        ]
    );

    // Someone frees an address and takes it for themselves.
    site.call(
        Method::DELETE,
        &format!("ipam/ip-addresses/{}/", text(&made[0], "id")),
        Json::Null,
    )
    .await;
    site.add(
        "ipam/ip-addresses/",
        json!({"address": "192.0.2.1/28", "vrf": site.vrf, "description": "theirs"}),
    )
    .await;
    assert!(
        site.kit
            .undo_batch(&mut steps)
            .await
            .iter()
            .all(Result::is_ok)
    );
    assert_eq!(site.contents().await[2..], ["192.0.2.1/28 theirs"]);
}

async fn a_cut_create_is_adopted_or_removed(site: &Site) {
    let parent = site.prefix("192.0.2.0/24").await;
    for (address, body, made) in [
        (ALLOCATED, json!({"prefix_id": parent}), "192.0.2.1/24"),
        (
            CARVED,
            json!({"parent_prefix_id": parent, "prefix_length": 26, "status": "active"}),
            "192.0.2.0/26",
        ),
        (
            EXPLICIT,
            json!({"ip_address": "192.0.2.9/24", "status": "active", "vrf_id": site.vrf}),
            "192.0.2.9/24",
        ),
    ] {
        for resumes in [false, true] {
            let mut step = site
                .step(Operation::Create, address, None, Some(body.clone()))
                .await;
            site.kit.cut_after(1);
            site.kit.run(&mut step).await.unwrap_err();
            assert!(site.kit.was_cut());
            if resumes {
                site.kit.run(&mut step).await.unwrap();
                assert_eq!(site.contents().await[1..], [made]);
            }
            site.kit.undo(&mut step).await.unwrap();
            assert_eq!(site.contents().await.len(), 1, "{address}");
        }
    }
}

async fn drift_is_corrected_and_an_update_undone(site: &Site) {
    let mut body = json!({"ip_address": "192.0.2.7/24", "status": "active", "vrf_id": site.vrf, "description": "ours"});
    let made = site.apply(EXPLICIT, None, body.clone()).await;
    let edit = json!({"description": "by hand", "dns_name": "undeclared.example.com"});
    site.call(
        Method::PATCH,
        &format!("ipam/ip-addresses/{}/", text(&made, "id")),
        edit,
    )
    .await;

    let mut ignoring = site.kit.subject(EXPLICIT, Some(&made), Some(body.clone()));
    ignoring.ignored.paths = vec![Path::attribute("description")];
    assert_eq!(site.kit.plan(&ignoring).await.action, Action::None);

    body["ip_address"] = "192.0.2.8/24".into();
    let expected = [
        r#"ip_address: "192.0.2.7/24" -> "192.0.2.8/24""#,
        r#"description: "by hand" -> "ours" (drift)"#,
    ];
    assert_eq!(
        changes(&site.plan(EXPLICIT, Some(&made), body.clone()).await),
        expected
    );
    let mut step = site
        .step(Operation::Update, EXPLICIT, Some(&made), Some(body))
        .await;
    site.kit.cut_after(1);
    site.kit.run(&mut step).await.unwrap_err();
    let updated = site.kit.run(&mut step).await.unwrap().object.unwrap();
    assert_eq!(text(&updated, "dns_name"), "undeclared.example.com");
    assert_eq!(site.contents().await, ["192.0.2.8/24 ours"]);
    site.kit.undo(&mut step).await.unwrap();
    assert_eq!(site.contents().await, ["192.0.2.7/24 by hand"]);
}

async fn the_plan_says_what_netbox_would_refuse(site: &Site) {
    let small = site.prefix("192.0.2.0/30").await;
    site.add(
        "ipam/ip-addresses/",
        json!({"address": "203.0.113.5/24", "vrf": site.vrf}),
    )
    .await;
    let carve = |length: u8| json!({"parent_prefix_id": small, "prefix_length": length, "status": "active"});
    for (address, body, count, expected) in [
        (ALLOCATED, json!({"prefix_id": small}), 2, ""),
        (
            ALLOCATED,
            json!({"prefix_id": small}),
            3,
            "needs 3 of its addresses, and it has 2 free",
        ),
        (CARVED, carve(32), 4, ""),
        (CARVED, carve(32), 5, "no room for a /32"),
        (CARVED, carve(30), 1, "cannot hold a /30"),
        (
            ALLOCATED,
            json!({"prefix_id": 2_000_000_000}),
            1,
            "no prefix with id 2000000000",
        ),
        (
            ALLOCATED,
            json!({"prefix_id": small, "tags": ["no such tag"]}),
            1,
            "no tag named `no such tag`",
        ),
        (
            ALLOCATED,
            json!({"prefix_id": small, "status": "used"}),
            1,
            "`status` must be one of",
        ),
        (
            ALLOCATED,
            json!({"prefix_id": small, "dns_name": "a b"}),
            1,
            "`dns_name` must be a DNS name",
        ),
        (ALLOCATED, json!({"prefix_id": 0}), 1, "set exactly one of"),
        (
            PREFIX,
            json!({"prefix": "192.0.2.1/24", "status": "active"}),
            1,
            "without host bits",
        ),
        (
            PREFIX,
            json!({"prefix": "192.0.2.0/30", "status": "active", "vrf_id": site.vrf}),
            1,
            "already in NetBox",
        ),
        (
            EXPLICIT,
            json!({"ip_address": "203.0.113.5/32", "status": "active", "vrf_id": site.vrf}),
            1,
            "already in NetBox",
        ),
    ] {
        let subject = |index| {
            site.kit
                .subject(&format!("{address}[{index}]"), None, Some(body.clone()))
        };
        let plans = site
            .kit
            .compare(&(0..count).map(subject).collect::<Vec<_>>())
            .await
            .unwrap();
        let problems = plans.iter().flat_map(|plan| {
            plan.problems
                .iter()
                .chain(plan.clashes.iter().map(|(_, problem)| problem))
        });
        let said: String = problems.map(ToString::to_string).collect();
        assert!(
            said.contains(expected) && said.is_empty() == expected.is_empty(),
            "{body} x{count}: {said}"
        );
    }
}

async fn existing_objects_are_found_and_imported(site: &Site) {
    let (parent, child) = (
        site.prefix("192.0.2.0/24").await,
        site.prefix("192.0.2.0/26").await,
    );
    let find = |body| site.kit.read("netbox_prefix", body);
    let found = find(json!({"prefix": "192.0.2.0/26", "vrf_id": site.vrf}))
        .await
        .unwrap();
    assert_eq!(
        (found.get("id"), found.get("family")),
        (&child.into(), &4.into())
    );
    for (body, expected) in [
        (json!({"vrf_id": site.vrf}), "more than one prefix"),
        (
            json!({"vrf_id": site.vrf, "custom_fields": {"undefined": "x"}}),
            "has no prefix",
        ),
        (json!({"description": ""}), "nothing says which"),
    ] {
        let problem = find(body).await.unwrap_err();
        assert!(problem.summary.contains(expected), "{problem}");
    }

    let body = json!({"parent_prefix_id": parent, "prefix_length": 26, "status": "active"});
    for id in [child.to_string(), format!("{parent} {child} 26")] {
        let object = site
            .kit
            .import("netbox_available_prefix", &id, body.clone())
            .await
            .unwrap();
        assert_eq!(
            site.plan(CARVED, Some(&object), body.clone()).await.action,
            Action::None
        );
        let other = json!({"parent_prefix_id": parent, "prefix_length": 27, "status": "active"});
        assert_eq!(
            site.plan(CARVED, Some(&object), other).await.action,
            Action::Replace
        );
    }
}

async fn a_refused_item_is_blamed_alone(site: &Site) {
    let mut steps = Vec::new();
    for address in ["192.0.2.1/24", "192.0.2.2/24"] {
        let body = json!({"ip_address": address, "status": "active", "vrf_id": site.vrf});
        steps.push(
            site.step(Operation::Create, EXPLICIT, None, Some(body))
                .await,
        );
    }
    site.add(
        "ipam/ip-addresses/",
        json!({"address": "192.0.2.2/24", "vrf": site.vrf}),
    )
    .await;
    let failures: Vec<_> = site
        .kit
        .run_batch(&mut steps)
        .await
        .into_iter()
        .map(Result::unwrap_err)
        .collect();
    assert_eq!(
        [failures[0].kind, failures[1].kind],
        [FailureKind::Transient, FailureKind::Failed]
    );
    assert!(
        failures[1].problem.detail.contains("Duplicate IP address"),
        "{}",
        failures[1]
    );
    assert!(
        site.kit
            .undo_batch(&mut steps)
            .await
            .iter()
            .all(Result::is_ok)
    );
    assert_eq!(site.contents().await, ["192.0.2.2/24"]);
}

/// The lab does not answer `OPTIONS`, which is how a real one tells of permissions.
#[tokio::test]
#[ignore = "needs a real NetBox"]
async fn real_netbox_tells_of_a_read_only_token_before_any_write() {
    on_real_netbox(async |site: &Site| {
        let user = site
            .call(Method::GET, "authentication-check/", Json::Null)
            .await["id"]
            .clone();
        let token = site
            .call(
                Method::POST,
                "users/tokens/",
                json!({"user": user, "write_enabled": false}),
            )
            .await;
        let secret = format!(
            "nbt_{}.{}",
            token["key"].as_str().unwrap(),
            token["token"].as_str().unwrap()
        );
        let kit = site.kit_with(json!({"api_token": secret}));
        let body = json!({"prefix": "192.0.2.0/24", "status": "active", "vrf_id": site.vrf});
        let plan = kit.plan(&kit.subject(PREFIX, None, Some(body))).await;
        site.call(
            Method::DELETE,
            &format!("users/tokens/{}/", token["id"]),
            Json::Null,
        )
        .await;
        assert_eq!(
            plan.first_error().unwrap().summary,
            "the API token may not add or change this prefix"
        );
    })
    .await;
}
