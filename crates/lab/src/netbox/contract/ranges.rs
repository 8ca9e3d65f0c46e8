//! IP ranges, and allocation from them.

use serde_json::{Value, json};

use super::client::{ADDRESSES, Api, column, url};

const RANGES: &str = "ipam/ip-ranges/";

fn hosts(first: u8, last: u8) -> Value {
    json!({ "start_address": format!("192.0.2.{first}/24"), "end_address": format!("192.0.2.{last}/24") })
}

fn available(parent: &Value) -> String {
    format!("{}available-ips/", url(parent))
}

pub(super) async fn ranges_hand_out_both_ends(api: Api) {
    let range = api.add(RANGES, hosts(10, 12)).await;
    assert_eq!(
        json!([range["display"], range["size"]]),
        json!(["192.0.2.10-12/24", 3])
    );
    let overlap = format!(
        "Defined addresses overlap with range 192.0.2.10-12/24 in VRF {}",
        api.name
    );
    api.post(RANGES, api.in_vrf(hosts(12, 20)))
        .await
        .refuses("__all__", &overlap);
    api.patch(&range, json!({ "end_address": "192.0.2.12/25" }))
        .await
        .refuses(
            "end_address",
            "Starting and ending IP address masks must match",
        );
    for (query, found) in [
        ("contains=192.0.2.11/24", 1),
        ("contains=192.0.2.13/24", 0),
        ("contains=192.0.2.11", 0),
        ("start_address=192.0.2.10", 1),
    ] {
        assert_eq!(api.find(RANGES, query).await.len(), found, "{query}");
    }

    api.add(ADDRESSES, json!({ "address": "192.0.2.11/32" }))
        .await;
    api.post(&available(&range), json!([{}, {}, {}]))
        .await
        .expect(409);
    let taken = api.create(&available(&range), json!([{}, {}])).await;
    assert_eq!(
        column(&taken, "address"),
        ["192.0.2.10/24", "192.0.2.12/24"]
    );
    api.delete(url(&range)).await.expect(204);
    assert_eq!(api.reread(&taken[0]).await["vrf"]["id"], api.vrf);
}

pub(super) async fn populated_ranges_are_taken(api: Api) {
    let prefix = api.prefix("192.0.2.0/24").await;
    let range = api.add(RANGES, hosts(1, 9)).await;
    let first_free = available(&prefix) + "?limit=1";
    assert_eq!(
        column(&api.get(&first_free).await.expect(200), "address"),
        ["192.0.2.1/24"]
    );
    api.patch(&range, json!({ "mark_populated": true }))
        .await
        .expect(200);
    assert_eq!(
        api.create(&available(&prefix), json!({})).await["address"],
        "192.0.2.10/24"
    );
    api.post(&available(&range), json!({})).await.expect(409);
    api.post(ADDRESSES, api.in_vrf(json!({ "address": "192.0.2.5/24" })))
        .await
        .refuses(
            "address",
            "Cannot create IP address 192.0.2.5/24 inside range 192.0.2.1-9/24.",
        );
}
