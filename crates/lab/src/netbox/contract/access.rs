use reqwest::Method;
use serde_json::json;

use super::client::{ADDRESSES, Api, url};

pub(super) async fn every_call_needs_a_token(mut api: Api) {
    let status = api.get("status/").await;
    let api_version = format!("{}.", status.header("api-version").unwrap());
    assert!(
        status.expect(200)["netbox-version"]
            .as_str()
            .unwrap()
            .starts_with(&api_version)
    );

    api.authorization = api
        .authorization
        .map(|value| value.replace("Bearer", "Token"));
    api.get("status/").await.expect(200);
    for (authorization, detail) in [
        (None, "Authentication credentials were not provided."),
        (Some("Token wrong"), "Invalid v1 token"),
        (Some("Bearer nbt_wrong.wrong"), "Invalid v2 token"),
    ] {
        api.authorization = authorization.map(str::to_owned);
        api.get("status/").await.says(403, detail);
        api.delete("ipam/ip-addresses/0/").await.says(403, detail);
    }
}

pub(super) async fn unknown_paths_are_html(api: Api) {
    for (method, path) in [
        (Method::GET, "ipam/nothing/"),
        (Method::POST, "ipam/prefixes"),
        (Method::DELETE, "ipam/ip-addresses/0"),
    ] {
        let answer = api.call(method, path, json!({})).await;
        assert_eq!(
            (answer.status, answer.header("content-type")),
            (404, Some("text/html; charset=utf-8")),
            "{path}"
        );
    }
    api.delete("ipam/ip-addresses/0/")
        .await
        .says(404, "No IPAddress matches the given query.");
    api.get("ipam/prefixes/0/available-ips/")
        .await
        .says(404, "No Prefix matches the given query.");
    api.get("ipam/prefixes/x/").await.says(404, "Not found.");
    api.post("ipam/prefixes/0/", json!({}))
        .await
        .says(405, "Method \"POST\" not allowed.");
}

pub(super) async fn permissions_limit_a_token(api: Api) {
    const DENIED: &str = "You do not have permission to perform this action.";
    let [reader, adder] = api.restricted().await;
    let tag = api.named("extras/tags/", "").await;
    let prefix = api.prefix("192.0.2.0/24").await;
    let available = format!("{}available-ips/", url(&prefix));

    reader.get(&available).await.expect(200);
    reader.post(&available, json!({})).await.says(403, DENIED);
    reader.delete(url(&prefix)).await.says(403, DENIED);

    adder.get(ADDRESSES).await.says(403, DENIED);
    adder
        .post(&available, json!({}))
        .await
        .says(404, "No Prefix matches the given query.");
    let tagged = |tag| api.in_vrf(json!({ "address": "192.0.2.1/24", "tags": [tag] }));
    let message = format!(
        "Related object not found using the provided attributes: {{'slug': '{}'}}",
        api.name
    );
    adder
        .post(ADDRESSES, tagged(json!({ "slug": api.name })))
        .await
        .is(400, json!({ "tags": [message] }));
    adder.create(ADDRESSES, tagged(tag["id"].clone())).await;
    assert_eq!(reader.find(ADDRESSES, "").await, ["192.0.2.1/24"]);
}
