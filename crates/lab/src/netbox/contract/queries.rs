use reqwest::Method;
use serde_json::{Value, json};

use super::client::{ADDRESSES, Api, PREFIXES, column, url};

/// Checks that each query finds the objects at the given positions in `all`, in that order.
async fn check(api: &Api, path: &str, all: &Value, table: &[(&str, &[usize])]) {
    let all = column(all, "display");
    for (query, positions) in table {
        let expected: Vec<_> = positions
            .iter()
            .map(|&position| all[position].as_str())
            .collect();
        assert_eq!(api.find(path, query).await, expected, "?{query}");
    }
}

pub(super) async fn address_filters_select(api: Api) {
    let red = &api.named("extras/tags/", "-red").await["id"];
    let blue = &api.named("extras/tags/", "-blue").await["id"];
    let all = json!([
        { "address": "192.0.2.9/24", "description": "Web & db", "tags": [red, blue], "comments": "note" },
        { "address": "192.0.2.10/32", "description": "web", "tags": [red], "status": "reserved" },
        { "address": "2001:db8::1/64", "dns_name": "Host.Example" },
    ]);
    let all = api.add(ADDRESSES, all).await;
    let name = &api.name;
    check(
        &api,
        ADDRESSES,
        &all,
        &[
            ("description=web", &[1]),
            ("description=WEB", &[]),
            ("description=web&description=Web+%26+db", &[0, 1]),
            ("description__n=web", &[0, 2]),
            ("description__ie=WEB", &[1]),
            ("description__isw=web", &[0, 1]),
            ("description__nic=DB", &[1, 2]),
            ("description__regex=^w", &[1]),
            ("description__empty=true", &[2]),
            ("q=HOST", &[2]),
            ("q=note", &[]),
            ("dns_name=host.example", &[2]),
            ("status=reserved", &[1]),
            ("family=6", &[2]),
            ("parent=192.0.2.8/31", &[0]),
            ("address=192.0.2.9&address=192.0.2.10/24", &[0]),
            ("address=x", &[]),
            ("tenant_id=null&ordering=-id", &[2, 1, 0]),
            (&format!("id={}&id=0", all[1]["id"]), &[1]),
            (&format!("tag={name}-red&tag={name}-blue"), &[0]),
            (&format!("tag__n={name}-blue"), &[1, 2]),
            (
                "comments=x&cf_missing=x&id__in=0&description__typo=x&description=",
                &[0, 1, 2],
            ),
        ],
    )
    .await;

    let no_choice = "Select a valid choice. 0 is not one of the available choices.";
    let no_number = "Enter a whole number.";
    for (parameter, value, message) in [
        ("vrf_id", "0", no_choice),
        ("tag", "0", no_choice),
        ("status", "0", no_choice),
        ("id", "x", no_number),
    ] {
        api.get(&format!("{ADDRESSES}?{parameter}={value}"))
            .await
            .is(400, json!({ parameter: [message] }));
    }
}

pub(super) async fn prefix_filters_select(api: Api) {
    let all = json!([
        { "prefix": "192.0.2.0/24" },
        { "prefix": "192.0.2.0/28", "is_pool": true },
        { "prefix": "192.0.2.1/32" },
        { "prefix": "2001:db8::/64" },
    ]);
    let all = api.add(PREFIXES, all).await;
    check(
        &api,
        PREFIXES,
        &all,
        &[
            ("prefix=192.0.2.0/28", &[1]),
            ("prefix=2001:DB8:0::/64", &[3]),
            ("prefix=x", &[]),
            ("within=192.0.2.0/24", &[1, 2]),
            ("within_include=192.0.2.0/28", &[1, 2]),
            ("contains=192.0.2.1", &[0, 1]),
            ("contains=192.0.2.1/32", &[0, 1, 2]),
            ("mask_length__gte=32", &[2, 3]),
            ("depth=1", &[1]),
            ("is_pool=true", &[1]),
        ],
    )
    .await;
}

pub(super) async fn filters_guard_single_deletes_only(api: Api) {
    let pair = json!([{ "address": "192.0.2.1/24", "description": "mine" }, { "address": "192.0.2.2/24" }]);
    let pair = api.add(ADDRESSES, pair).await;
    let if_described = |text| format!("{}?description={text}", url(&pair[0]));
    api.delete(&if_described("theirs"))
        .await
        .says(404, "No IPAddress matches the given query.");
    api.delete(&if_described("mine")).await.expect(204);

    let filtered = format!("{ADDRESSES}?description=theirs");
    api.call(Method::DELETE, &filtered, json!([{ "id": pair[1]["id"] }]))
        .await
        .expect(204);
    assert!(api.find(ADDRESSES, "").await.is_empty());
}

pub(super) async fn lists_are_paged(api: Api) {
    let descending: Value = (1..=3)
        .rev()
        .map(|host| json!({ "address": format!("192.0.2.{host}/24") }))
        .collect();
    let created = api.add(ADDRESSES, descending).await;
    let list = format!("{ADDRESSES}?vrf_id={}&fields=address&limit=2", api.vrf);

    let first = api.get(&list).await.expect(200);
    assert_eq!(
        first["results"],
        json!([{ "address": "192.0.2.1/24" }, { "address": "192.0.2.2/24" }])
    );
    assert_eq!(
        [&first["count"], &first["previous"]],
        [&json!(3), &Value::Null]
    );
    let second = api.get(first["next"].as_str().unwrap()).await.expect(200);
    assert_eq!(column(&second["results"], "address"), ["192.0.2.3/24"]);
    assert_eq!(second["next"], Value::Null);
    api.get(second["previous"].as_str().unwrap())
        .await
        .is(200, first);

    let by_id = api
        .get(&format!("{list}&start={}", created[0]["id"]))
        .await
        .expect(200);
    assert_eq!(
        column(&by_id["results"], "address"),
        ["192.0.2.3/24", "192.0.2.2/24"]
    );
    assert_eq!(by_id["count"], Value::Null);
    let rest = api.get(by_id["next"].as_str().unwrap()).await.expect(200);
    assert_eq!(column(&rest["results"], "address"), ["192.0.2.1/24"]);
    api.get(&format!("{list}&start=0&offset=1"))
        .await
        .is(400, json!(["'start' and 'offset' are mutually exclusive."]));
}
