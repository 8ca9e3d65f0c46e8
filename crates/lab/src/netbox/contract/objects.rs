use reqwest::Method;
use serde_json::{Value, json};

use super::client::{ADDRESSES, Api, PREFIXES, column, url};

#[track_caller]
fn assert_keys(object: &Value, expected: &str) {
    let mut expected: Vec<_> = expected.split_whitespace().collect();
    expected.sort_unstable();
    let mut keys: Vec<_> = object.as_object().unwrap().keys().collect();
    keys.sort_unstable();
    assert_eq!(keys, expected);
}

pub(super) async fn objects_show_their_references(api: Api) {
    const COMMON: &str = "id url display_url display description owner comments tags custom_fields created last_updated";
    let tag = api.named("extras/tags/", "").await;
    let tenant = api.named("tenancy/tenants/", "").await;
    let site = api.named("dcim/sites/", "").await;
    let role = api.named("ipam/roles/", "").await;
    let vlan = api
        .create(
            "ipam/vlans/",
            json!({ "name": api.name, "vid": 7, "site": site["id"] }),
        )
        .await;
    let body = json!({
        "prefix": "192.0.2.0/24", "tenant": { "slug": api.name }, "role": role["id"], "vlan": vlan["id"],
        "scope_type": "dcim.site", "scope_id": site["id"], "tags": [{ "name": api.name }],
    });
    let prefix = api.add(PREFIXES, body).await;
    let address = api
        .add(ADDRESSES, json!({ "address": "192.0.2.1", "role": "vip" }))
        .await;

    for (object, keys) in [
        (
            &prefix,
            "family prefix vrf scope_type scope_id scope tenant vlan status role is_pool mark_utilized children _depth",
        ),
        (
            &address,
            "family address vrf tenant status role assigned_object_type assigned_object_id assigned_object nat_inside nat_outside dns_name",
        ),
        (&role, "name slug weight prefix_count vlan_count asn_count"),
        (
            &vlan,
            "site group vid name tenant status role qinq_role qinq_svlan l2vpn_termination prefix_count",
        ),
    ] {
        assert_keys(object, &format!("{COMMON} {keys}"));
    }
    for (nested, keys) in [
        (&prefix["vrf"], "name rd description"),
        (&prefix["tenant"], "name slug description"),
        (&prefix["scope"], "name slug description"),
        (&prefix["role"], "name slug description"),
        (&prefix["vlan"], "vid name description"),
        (&prefix["tags"][0], "display_url name slug color"),
    ] {
        assert_keys(nested, &format!("id url display {keys}"));
    }
    assert_eq!(prefix["family"], json!({ "value": 4, "label": "IPv4" }));
    assert_eq!(prefix["vlan"]["display"], format!("{} (7)", api.name));
    assert_eq!(address["address"], "192.0.2.1/32");
    assert_eq!(address["role"], json!({ "value": "vip", "label": "VIP" }));
    assert_eq!(api.get(url(&tenant)).await.expect(200)["prefix_count"], 1);
    assert_eq!(api.get(url(&tag)).await.expect(200)["tagged_items"], 1);
    let brief = api
        .get(&format!("{}?brief=true", url(&address)))
        .await
        .expect(200);
    assert_keys(&brief, "id url display family address description");

    let scoped = format!(
        "site_id={}&tenant={1}&role={1}&vlan_vid=7",
        site["id"], api.name
    );
    api.prefix("198.51.100.0/24").await;
    for filter in scoped.split('&') {
        assert_eq!(
            api.find(PREFIXES, filter).await,
            ["192.0.2.0/24"],
            "{filter}"
        );
    }
}

pub(super) async fn bad_input_is_reported_by_field(api: Api) {
    for (field, value, message) in [
        ("address", json!("x"), "Invalid IP address format: x"),
        ("address", json!(null), "This field may not be null."),
        (
            "address",
            json!("192.0.2.1/0"),
            "Cannot create IP address with /0 mask.",
        ),
        ("status", json!(""), "This field may not be blank."),
        (
            "status",
            json!("slaac"),
            "Only IPv6 addresses can be assigned SLAAC status",
        ),
        ("description", json!(null), "This field may not be null."),
        (
            "description",
            json!("é".repeat(201)),
            "Ensure this field has no more than 200 characters.",
        ),
        (
            "dns_name",
            json!("a..b"),
            "Only alphanumeric characters, asterisks, hyphens, periods, and underscores are allowed in DNS names",
        ),
        (
            "tenant",
            json!(0),
            "Related object not found using the provided numeric ID: 0",
        ),
        (
            "tags",
            json!(["x"]),
            "Related objects must be referenced by numeric ID or by dictionary of attributes. Received an unrecognized value: x",
        ),
    ] {
        let mut body = api.in_vrf(json!({ "address": "192.0.2.1/24" }));
        body[field] = value;
        api.post(ADDRESSES, body)
            .await
            .is(400, json!({ field: [message] }));
    }
    let body = api.in_vrf(json!({ "is_pool": "x", "custom_fields": { "undefined": 1 } }));
    let errors = json!({
        "prefix": ["This field is required."],
        "is_pool": ["Must be a valid boolean."],
        "custom_fields": { "undefined": "Custom field 'undefined' does not exist for this object type." },
    });
    api.post(PREFIXES, body).await.is(400, errors);
    let errors =
        json!({ "prefix": ["192.0.2.1/24 is not a valid prefix. Did you mean 192.0.2.0/24?"] });
    api.post(PREFIXES, api.in_vrf(json!({ "prefix": "192.0.2.1/24" })))
        .await
        .is(400, errors);

    let raw = |kind| {
        api.request(Method::POST, PREFIXES)
            .header("content-type", kind)
            .body("{")
    };
    let broken = api.send(raw("application/json")).await.expect(400);
    assert!(
        broken["detail"]
            .as_str()
            .unwrap()
            .starts_with("JSON parse error - ")
    );
    api.send(raw("text/plain"))
        .await
        .says(415, "Unsupported media type \"text/plain\" in request.");
}

pub(super) async fn duplicates_depend_on_vrf_and_role(api: Api) {
    api.add(
        ADDRESSES,
        json!({ "address": "192.0.2.1/24", "role": "vip" }),
    )
    .await;
    let duplicate = format!(
        "Duplicate IP address found in VRF {}: 192.0.2.1/24",
        api.name
    );
    api.post(ADDRESSES, api.in_vrf(json!({ "address": "192.0.2.1/32" })))
        .await
        .is(400, json!({ "address": [duplicate] }));
    api.add(
        ADDRESSES,
        json!({ "address": "192.0.2.1/24", "role": "vrrp" }),
    )
    .await;

    let lax = api
        .create(
            "ipam/vrfs/",
            json!({ "name": api.name, "enforce_unique": false }),
        )
        .await;
    let twins = vec![json!({ "address": "192.0.2.1/24", "vrf": lax["id"] }); 2];
    api.create(ADDRESSES, json!(twins)).await;
    let ambiguous = format!(
        "Multiple objects match the provided attributes: {{'name': '{}'}}",
        api.name
    );
    let by_name = json!({ "address": "192.0.2.2/24", "vrf": { "name": api.name } });
    api.post(ADDRESSES, by_name)
        .await
        .is(400, json!({ "vrf": [ambiguous] }));

    api.named("extras/tags/", "").await;
    let errors = json!({ "name": ["tag with this name already exists."], "slug": ["tag with this slug already exists."] });
    api.post(
        "extras/tags/",
        json!({ "name": api.name, "slug": api.name }),
    )
    .await
    .is(400, errors);
}

pub(super) async fn updates_keep_what_they_do_not_name(api: Api) {
    let site = api.named("dcim/sites/", "").await;
    let body = json!({ "prefix": "192.0.2.0/24", "comments": "kept", "scope_type": "dcim.site", "scope_id": site["id"] });
    let prefix = api.add(PREFIXES, body).await;

    let patched = api
        .call(Method::PATCH, url(&prefix), json!({ "description": "a" }))
        .await
        .expect(200);
    assert_eq!(
        [&patched["description"], &patched["scope_type"]],
        ["a", "dcim.site"]
    );
    api.call(Method::PUT, url(&prefix), json!({}))
        .await
        .is(400, json!({ "prefix": ["This field is required."] }));
    let put = api
        .call(
            Method::PUT,
            url(&prefix),
            json!({ "prefix": "192.0.2.0/25" }),
        )
        .await
        .expect(200);
    assert_eq!([&put["prefix"], &put["comments"]], ["192.0.2.0/25", "kept"]);
    assert_eq!(
        [&put["scope"], &put["created"]],
        [&Value::Null, &prefix["created"]]
    );

    let narrowed = format!("{}?fields=description", url(&prefix));
    let both = json!({ "description": "b", "comments": "dropped" });
    api.call(Method::PATCH, &narrowed, both)
        .await
        .is(200, json!({ "description": "b" }));
    assert_eq!(api.get(url(&prefix)).await.expect(200)["comments"], "kept");
}

pub(super) async fn stale_etags_are_refused(api: Api) {
    let address = api
        .add(ADDRESSES, json!({ "address": "192.0.2.1/24" }))
        .await;
    let read = api.get(url(&address)).await;
    let first = read.header("etag").unwrap();
    assert_eq!(
        first,
        format!("W/{}", read.body["last_updated"]).replace('Z', "+00:00")
    );

    let guarded = |method, etag: &str| {
        let request = api.request(method, url(&address)).header("if-match", etag);
        api.send(request.json(&json!({ "description": "a" })))
    };
    let patched = guarded(Method::PATCH, first).await;
    assert_eq!(patched.status, 200);
    guarded(Method::PATCH, first)
        .await
        .says(412, "Precondition failed.");
    guarded(Method::DELETE, first)
        .await
        .says(412, "Precondition failed.");
    guarded(Method::DELETE, patched.header("etag").unwrap())
        .await
        .expect(204);
    guarded(Method::DELETE, first).await.expect(404);
}

pub(super) async fn bulk_writes_are_all_or_nothing(api: Api) {
    let failure = |verdict: &str, error: Value| json!({ "detail": format!("1 of 2 objects {verdict}."), "errors": [error] });
    let pair = |second| api.in_vrf(json!([{ "address": "192.0.2.1/24" }, { "address": second }]));
    let duplicate = format!(
        "Duplicate IP address found in VRF {}: 192.0.2.1/24",
        api.name
    );
    let refused = failure(
        "could not be created",
        json!({ "index": 1, "errors": { "address": [duplicate] } }),
    );
    api.post(ADDRESSES, pair("192.0.2.1/24"))
        .await
        .is(400, refused);
    let created = api.create(ADDRESSES, pair("192.0.2.2/24")).await;
    let (one, two) = (&created[0]["id"], &created[1]["id"]);

    let change =
        |status| json!([{ "id": one, "description": "a" }, { "id": two, "status": status }]);
    let refused = failure(
        "could not be updated",
        json!({ "id": two, "errors": { "status": ["x is not a valid choice."] } }),
    );
    api.call(Method::PATCH, ADDRESSES, change("x"))
        .await
        .is(400, refused);
    assert!(api.find(ADDRESSES, "description=a").await.is_empty());
    let changed = api
        .call(Method::PATCH, ADDRESSES, change("dhcp"))
        .await
        .expect(200);
    assert_eq!(column(&changed, "description"), ["a", ""]);
    let replacement = json!([{ "id": two, "address": "192.0.2.3/24" }]);
    api.call(Method::PUT, ADDRESSES, replacement)
        .await
        .expect(200);

    let missing = failure(
        "could not be found",
        json!({ "id": 0, "errors": { "id": ["Object with ID 0 does not exist"] } }),
    );
    let twice = format!("Each object may be specified only once; ID {one} is listed 2 times");
    let repeated = failure(
        "are listed more than once",
        json!({ "id": one, "errors": { "id": [twice] } }),
    );
    for method in [Method::PATCH, Method::DELETE] {
        api.call(
            method.clone(),
            ADDRESSES,
            json!([{ "id": one }, { "id": 0 }]),
        )
        .await
        .is(400, missing.clone());
        api.call(method, ADDRESSES, json!([{ "id": one }, { "id": one }]))
            .await
            .is(400, repeated.clone());
    }
    assert_eq!(
        api.find(ADDRESSES, "").await,
        ["192.0.2.1/24", "192.0.2.3/24"]
    );
    api.call(
        Method::DELETE,
        ADDRESSES,
        json!([{ "id": one }, { "id": two }]),
    )
    .await
    .expect(204);
    assert!(api.find(ADDRESSES, "").await.is_empty());
}

pub(super) async fn deletion_protects_clears_or_cascades(api: Api) {
    let tag = api.named("extras/tags/", "").await;
    let site = api.named("dcim/sites/", "").await;
    let role = api.named("ipam/roles/", "").await;
    let body = json!({
        "prefix": "192.0.2.0/24", "role": role["id"], "tags": [tag["id"]],
        "scope_type": "dcim.site", "scope_id": site["id"],
    });
    let prefix = api.add(PREFIXES, body).await;

    let protected = format!(
        "Unable to delete object. 1 dependent objects were found: 192.0.2.0/24 ({})",
        prefix["id"]
    );
    api.delete(url(&prefix["vrf"])).await.says(409, &protected);
    api.call(Method::DELETE, "ipam/vrfs/", json!([{ "id": api.vrf }]))
        .await
        .expect(409);

    api.delete(url(&role)).await.expect(204);
    api.delete(url(&tag)).await.expect(204);
    api.get(&format!("{}?fields=role,tags", url(&prefix)))
        .await
        .is(200, json!({ "role": null, "tags": [] }));

    api.add(ADDRESSES, json!({ "address": "192.0.2.1/24" }))
        .await;
    api.delete(url(&site)).await.expect(204);
    api.get(url(&prefix)).await.expect(404);
    assert_eq!(api.find(ADDRESSES, "").await, ["192.0.2.1/24"]);
}
