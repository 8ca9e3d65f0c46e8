//! Custom fields.
//!
//! A definition touches every object of its type on the server. So these are defined on
//! cluster groups, which few other tests use, and none is required.

use serde_json::{Value, json};

use super::client::{Api, url};

const GROUPS: &str = "virtualization/cluster-groups/";

/// The new field's name and its definition.
async fn define(api: &Api, suffix: &str, mut body: Value) -> (String, Value) {
    let name = format!("{}_{suffix}", api.name.replace('-', "_"));
    body["name"] = json!(name);
    body["object_types"] = json!(["virtualization.clustergroup"]);
    (name, api.create("extras/custom-fields/", body).await)
}

fn set(name: &str, value: impl Into<Value>) -> Value {
    json!({ "custom_fields": { name: value.into() } })
}

pub(super) async fn custom_values_are_typed_merged_and_filtered(api: Api) {
    let (key, definition) = define(&api, "key", json!({ "type": "text", "unique": true })).await;
    let (rank, _) = define(&api, "rank", json!({ "type": "integer", "default": 3 })).await;
    let choices = json!({ "name": api.name, "extra_choices": [["a", "Alpha"]] });
    let choices = api
        .create("extras/custom-field-choice-sets/", choices)
        .await;
    let (tier, _) = define(
        &api,
        "tier",
        json!({ "type": "select", "choice_set": choices["id"] }),
    )
    .await;
    let (one, other) = (api.named(GROUPS, "-1").await, api.named(GROUPS, "-2").await);
    let own = |group: &Value| json!([&key, &rank, &tier].map(|name| &group["custom_fields"][name]));
    assert_eq!(own(&one), json!([null, 3, null]));

    api.patch(&one, set(&key, "Blue sky")).await.expect(200);
    let merged = api.patch(&one, set(&tier, "a")).await.expect(200);
    assert_eq!(
        own(&merged),
        json!(["Blue sky", 3, { "value": "a", "label": "Alpha" }])
    );
    api.patch(&other, set(&key, "Blue sky")).await.refuses(
        "__all__",
        &format!("Custom field '{key}' must have a unique value."),
    );
    for (name, value, problem) in [
        (&key, json!(5), "Value must be a string.".to_owned()),
        (&rank, json!("5"), "Value must be an integer.".to_owned()),
        (
            &tier,
            json!("b"),
            format!("Invalid choice (b) for choice set {}.", api.name),
        ),
    ] {
        api.patch(&other, set(name, value)).await.refuses(
            "__all__",
            &format!("Invalid value for custom field '{name}': {problem}"),
        );
    }
    let cleared = api.patch(&other, set(&rank, Value::Null)).await.expect(200);
    assert_eq!(own(&cleared), json!([null, null, null]));

    let ours = format!("{GROUPS}?name__isw={}", api.name);
    for query in [
        format!("cf_{key}=SKY"),
        format!("cf_{rank}__gte=3"),
        format!("cf_{tier}=a"),
    ] {
        assert_eq!(
            api.ids(&format!("{ours}&{query}")).await,
            json!([one["id"]]),
            "{query}"
        );
    }
    api.patch(&definition, json!({ "type": "integer" }))
        .await
        .refuses(
            "type",
            "Changing the type of custom fields is not supported.",
        );
    let partial = format!("{ours}&cf_{key}=sky");
    api.patch(&definition, json!({ "filter_logic": "exact" }))
        .await
        .expect(200);
    assert_eq!(api.ids(&partial).await, json!([]));
    api.delete(url(&choices)).await.expect(409);
    api.delete(url(&definition)).await.expect(204);
    assert_eq!(api.ids(&partial).await, json!([one["id"], other["id"]]));
    assert_eq!(api.reread(&one).await["custom_fields"].get(&key), None);
}
