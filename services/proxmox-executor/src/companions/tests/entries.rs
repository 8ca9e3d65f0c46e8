use underpin_executor::{Impact, Moved, Presence};

use super::*;

#[tokio::test]
async fn a_pool_is_made_edited_renamed_and_deleted() {
    let bench = Bench::new().await;
    let start = bench.world();
    let body = |name: &str, comment: Json| json!({"pool_id": name, "comment": comment});
    let pool = bench
        .apply(POOL, None, body("shop", json!("a=b; c+d\n")))
        .await;
    assert_eq!(bench.world().pool_comments["shop"], "a=b; c+d");
    let pool = bench
        .apply(POOL, Some(&pool), body("shop", json!(null)))
        .await;
    assert_eq!(
        bench.world().pool_comments.get("shop").map_or("", |it| it),
        ""
    );
    let pool = bench
        .apply(POOL, Some(&pool), body("theirs/nested", json!("x")))
        .await;
    assert_eq!(
        Vec::from_iter(bench.world().pools),
        ["theirs", "theirs/nested"]
    );
    bench.destroy(POOL, &pool).await;
    assert_eq!(bench.world(), start);
}

#[tokio::test]
async fn what_exists_is_refused_until_it_is_imported() {
    let bench = Bench::new().await;
    let body = json!({"pool_id": "theirs"});
    assert!(complaint(&bench.plan(POOL, None, body.clone()).await).contains("import it as theirs"));
    let pool = bench
        .harness
        .import(POOL, "theirs", body.clone())
        .await
        .unwrap();
    bench.assert_settled(POOL, &pool, body.clone()).await;
    assert!(bench.harness.import(POOL, "other", body).await.is_err());
    assert!(bench.lab.requests().iter().all(|it| it.method == "GET"));
}

#[tokio::test]
async fn a_telmate_pool_moves_to_bpg_unchanged() {
    let bench = Bench::new().await;
    let stored = make(
        &bench.stranger("telmate-3"),
        "proxmox_pool",
        json!({"poolid": "shop"}),
    )
    .await;
    assert_eq!(stored.attributes.get("id").as_str(), Some("pools/shop"));
    assert_eq!(bench.world().pool_comments["shop"], "Managed by Terraform.");
    let moved = Moved {
        from_dialect: "telmate-3".into(),
        from_type: "proxmox_pool".into(),
        to_type: POOL.into(),
        stored,
    };
    let pool = bench.harness.convert(&moved).await.unwrap();
    bench
        .assert_settled(POOL, &pool, json!({"pool_id": "shop"}))
        .await;
}

#[tokio::test]
async fn an_ha_resource_follows_its_arguments() {
    let bench = Bench::new().await;
    let body = |edits| with(json!({"resource_id": "vm:100"}), edits);
    let ha = bench
        .apply(
            HA,
            None,
            body(json!({"state": "enabled", "max_restart": 3})),
        )
        .await;
    assert_eq!(bench.world().guests[&100].ha_settings.len(), 1);
    bench
        .assert_settled(HA, &ha, body(json!({"max_restart": 3})))
        .await;
    let stopping = bench
        .plan(HA, Some(&ha), body(json!({"state": "stopped"})))
        .await;
    assert_eq!(stopping.impact, Impact::Restart);
    bench.apply(HA, Some(&ha), body(json!({}))).await;
    assert!(bench.world().guests[&100].ha_settings.is_empty());
}

#[tokio::test]
async fn the_ha_resource_of_a_recycled_id_is_not_ours() {
    let bench = Bench::new().await;
    let body = json!({"resource_id": "vm:100"});
    let ha = bench.apply(HA, None, body.clone()).await;
    let mut deletion = bench
        .step(Operation::Delete, &bench.subject(HA, Some(&ha), None))
        .await;
    bench.lab.take_id(100, "pve1").unwrap();
    if bench.world().guests[&100].ha_state.is_none() {
        make(&bench.stranger("bpg"), HA, body.clone()).await;
    }
    assert_eq!(
        bench.plan(HA, Some(&ha), body).await.presence,
        Presence::Foreign
    );
    bench.harness.run(&mut deletion).await.unwrap();
    assert!(bench.world().guests[&100].ha_state.is_some());
}

#[tokio::test]
async fn bad_arguments_are_refused_in_the_plan() {
    let bench = Bench::new().await;
    for (kind, body, words) in [
        (POOL, json!({"pool_id": "a b"}), "cannot be a `pool_id`"),
        (POOL, json!({"pool_id": ".."}), "cannot be a `pool_id`"),
        (HA, json!({"resource_id": "100"}), "vm:NUMBER"),
        (
            HA,
            json!({"resource_id": "vm:100", "state": "on"}),
            "must be one of",
        ),
        (
            HA,
            json!({"resource_id": "vm:100", "type": "ct"}),
            "leave `type` out",
        ),
        (
            HA,
            json!({"resource_id": "vm:100", "max_restart": -1}),
            "whole number",
        ),
    ] {
        let complaint = complaint(&bench.plan(kind, None, body).await);
        assert!(complaint.contains(words), "{complaint}");
    }
}
