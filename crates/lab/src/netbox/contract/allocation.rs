use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::client::{ADDRESSES, Api, PREFIXES, column, url};

const EXHAUSTED: &str = "Insufficient resources are available to satisfy the request";

fn ips(prefix: &Value) -> String {
    format!("{}available-ips/", url(prefix))
}

fn blocks(prefix: &Value) -> String {
    format!("{}available-prefixes/", url(prefix))
}

fn lengths(lengths: &[i64]) -> Value {
    lengths
        .iter()
        .map(|length| json!({ "prefix_length": length }))
        .collect()
}

pub(super) async fn addresses_come_lowest_first_and_are_reused(api: Api) {
    let prefix = api.prefix("2001:db8::/64").await;
    api.prefix("2001:db8::/120").await;
    api.add(
        ADDRESSES,
        json!({ "address": "2001:db8::2/128", "status": "deprecated" }),
    )
    .await;

    let body = json!({ "address": "192.0.2.1/24", "vrf": null, "description": " a ", "dns_name": "Web.Example", "unknown": 1 });
    let first = api.create(&ips(&prefix), body).await;
    assert_eq!(first["address"], "2001:db8::1/64");
    assert_eq!(first["vrf"]["id"], api.vrf);
    assert_eq!(
        [
            &first["description"],
            &first["dns_name"],
            &first["status"]["value"]
        ],
        ["a", "web.example", "active"]
    );

    api.delete(url(&first)).await.expect(204);
    let next = api
        .create(&ips(&prefix), json!([{}, { "prefix_length": 128 }]))
        .await;
    assert_eq!(
        column(&next, "address"),
        ["2001:db8::1/64", "2001:db8::3/128"]
    );
    assert_ne!(next[0]["id"], first["id"]);

    let preview = json!([{ "family": 6, "address": "2001:db8::4/64", "vrf": prefix["vrf"] }]);
    api.get(&format!("{}?limit=1", ips(&prefix)))
        .await
        .is(200, preview);
    assert_eq!(
        column(&api.get(&ips(&prefix)).await.expect(200), "address").len(),
        50
    );
}

pub(super) async fn the_edges_of_a_prefix_depend_on_its_kind(api: Api) {
    for (prefix, is_pool, first, count) in [
        ("192.0.2.0/30", false, "192.0.2.1/30", 2),
        ("192.0.2.4/30", true, "192.0.2.4/30", 4),
        ("192.0.2.8/31", false, "192.0.2.8/31", 2),
        ("255.255.255.255/32", false, "255.255.255.255/32", 1),
        ("2001:db8::/126", false, "2001:db8::1/126", 3),
        ("2001:db8::4/126", true, "2001:db8::4/126", 4),
        ("2001:db8::8/127", false, "2001:db8::8/127", 2),
    ] {
        let prefix = api
            .add(PREFIXES, json!({ "prefix": prefix, "is_pool": is_pool }))
            .await;
        let free = column(&api.get(&ips(&prefix)).await.expect(200), "address");
        assert_eq!((free[0].as_str(), free.len()), (first, count));
    }
}

pub(super) async fn address_lists_are_all_or_nothing(api: Api) {
    let path = ips(&api.prefix("192.0.2.0/30").await);
    let bad_status = json!({ "status": ["x is not a valid choice."] });
    let too_short = "Prefix length must be greater than or equal to the parent mask length (30)";

    api.post(&path, json!([{}, {}, {}]))
        .await
        .says(409, EXHAUSTED);
    api.post(&path, json!([{}, { "status": "x" }]))
        .await
        .is(400, json!([{}, bad_status]));
    api.post(&path, json!({ "status": "x" }))
        .await
        .is(400, bad_status);
    api.post(&path, json!({ "prefix_length": 8 }))
        .await
        .is(400, json!([{ "prefix_length": too_short }]));
    api.post(&path, json!([])).await.is(201, json!([]));

    let both = api.create(&path, json!([{}, {}])).await;
    assert_eq!(column(&both, "address"), ["192.0.2.1/30", "192.0.2.2/30"]);
    api.post(&path, json!({})).await.says(409, EXHAUSTED);
}

pub(super) async fn racing_clients_never_share_an_address(api: Api) {
    let path = ips(&api.prefix("192.0.2.0/30").await);
    let clients: JoinSet<_> = (0..6)
        .map(|_| (api.clone(), path.clone()))
        .map(|(api, path)| async move { api.post(&path, json!({})).await.status })
        .collect();
    let mut statuses = clients.join_all().await;
    statuses.sort_unstable();
    assert_eq!(statuses, [201, 201, 409, 409, 409, 409]);
    assert_eq!(
        api.find(ADDRESSES, "").await,
        ["192.0.2.1/30", "192.0.2.2/30"]
    );
}

pub(super) async fn prefixes_are_carved_first_fit(api: Api) {
    let parent = api.prefix("192.0.2.0/24").await;
    api.add(ADDRESSES, json!({ "address": "192.0.2.1/24" }))
        .await;

    let carved = api.create(&blocks(&parent), lengths(&[28, 26, 28])).await;
    assert_eq!(
        column(&carved, "prefix"),
        ["192.0.2.0/28", "192.0.2.64/26", "192.0.2.16/28"]
    );
    let free = api
        .get(&format!("{}?limit=1", blocks(&parent)))
        .await
        .expect(200);
    assert_eq!(column(&free, "prefix"), ["192.0.2.32/27", "192.0.2.128/25"]);

    api.delete(url(&carved[0])).await.expect(204);
    let again = api
        .create(
            &blocks(&parent),
            json!({ "prefix_length": 29, "description": "a" }),
        )
        .await;
    assert_eq!(
        [&again["prefix"], &again["description"]],
        ["192.0.2.0/29", "a"]
    );
    assert_eq!(again["vrf"]["id"], api.vrf);
}

pub(super) async fn prefixes_nest_down_to_one_host(api: Api) {
    for (outer, length, host) in [
        ("192.0.2.0/24", 32, "192.0.2.0/32"),
        ("2001:db8::/32", 128, "2001:db8::/128"),
    ] {
        let outer = api.prefix(outer).await;
        let middle = api
            .create(&blocks(&outer), json!({ "prefix_length": length - 2 }))
            .await;
        let inner = api
            .create(&blocks(&middle), json!({ "prefix_length": length }))
            .await;
        assert_eq!(inner["prefix"], host);
        assert_eq!(api.get(url(&inner)).await.expect(200)["_depth"], 2);
        assert_eq!(api.get(url(&outer)).await.expect(200)["children"], 2);
        assert_eq!(api.create(&ips(&inner), json!({})).await["address"], host);
    }
}

pub(super) async fn prefix_lists_are_all_or_nothing(api: Api) {
    let path = blocks(&api.prefix("192.0.2.0/24").await);
    for too_much in [lengths(&[26, 25, 25]), lengths(&[23]), lengths(&[-1])] {
        api.post(&path, too_much).await.says(409, EXHAUSTED);
    }
    for (length, message) in [
        (json!(null), "this field can not be missing"),
        (json!("26"), "this field must be int type"),
        (json!(33), "Invalid prefix length (33) for IPv4"),
    ] {
        api.post(&path, json!({ "prefix_length": length }))
            .await
            .is(400, json!([{ "prefix_length": message }]));
    }
    let second_is_bad = json!([{ "prefix_length": 26 }, { "prefix_length": 26, "status": "x" }]);
    api.post(&path, second_is_bad)
        .await
        .is(400, json!([{}, { "status": ["x is not a valid choice."] }]));
    let itself = format!("Duplicate prefix found in VRF {}: 192.0.2.0/24", api.name);
    api.post(&path, json!({ "prefix_length": 24 }))
        .await
        .is(400, json!({ "prefix": [itself] }));
    assert_eq!(api.find(PREFIXES, "").await, ["192.0.2.0/24"]);
}
