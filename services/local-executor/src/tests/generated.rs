use super::{create, harness, refusal};
use serde_json::{Value as Json, json};
use underpin_executor::testing::{Harness, Step};
use underpin_executor::{Action, Object, Operation};

fn kit_for(address: &str) -> Harness {
    harness(address.split('_').next().unwrap())
}

fn json_of(object: &Object) -> Json {
    object.attributes.to_json().unwrap()
}

#[tokio::test]
async fn every_attempt_gives_the_same_value_and_the_next_plan_is_empty() {
    for (type_name, body, attribute, pattern) in [
        (
            "random_id",
            json!({"byte_length": 8, "prefix": "vm-"}),
            "hex",
            "vm-[0-9a-f]{16}",
        ),
        (
            "random_bytes",
            json!({"length": 4}),
            "base64",
            "[A-Za-z0-9+/]{6}==",
        ),
        (
            "random_integer",
            json!({"min": -99999, "max": -10000}),
            "id",
            r"-\d{5}",
        ),
        (
            "random_string",
            json!({"length": 30, "special": false, "upper": false, "number": false}),
            "id",
            "[a-z]{30}",
        ),
        (
            "random_string",
            json!({"length": 9, "min_special": 9, "override_special": "ä§"}),
            "result",
            "[ä§]{9}",
        ),
        (
            "random_password",
            json!({"length": 80}),
            "bcrypt_hash",
            r"\$2a\$10\$.{53}",
        ),
        (
            "random_pet",
            json!({"length": 3, "prefix": "Db"}),
            "id",
            "Db-[a-z]+ly-[a-z]+-[a-z]+",
        ),
        (
            "random_shuffle",
            json!({"input": ["a", "b", "c", "d"]}),
            "id",
            "-",
        ),
        ("random_uuid", json!({}), "result", "[0-9a-f-]{36}"),
        ("random_uuid4", json!({}), "result", ".{14}4.{21}"),
        ("random_uuid7", json!({}), "result", ".{14}7.{21}"),
        ("time_static", json!({}), "rfc3339", r"[\d-]{10}T[\d:]{8}Z"),
        (
            "time_sleep",
            json!({"create_duration": "1.5ms"}),
            "id",
            r"[\d-]{10}T[\d:]{8}Z",
        ),
    ] {
        let (kit, address) = (kit_for(type_name), format!("{type_name}.this"));
        let mut subject = kit.subject(&address, None, Some(body));
        let plan = kit.plan(&subject).await;
        assert!(plan.planned.get(attribute).is_unknown(), "{address}");
        let mut step = Step::new(Operation::Create, &subject, &plan);
        let first = kit.run(&mut step).await.unwrap().object.unwrap();
        assert_eq!(kit.run(&mut step).await.unwrap().object.unwrap(), first);
        let value = first.attributes.get(attribute);
        let pattern = regex::Regex::new(&format!("^{pattern}$")).unwrap();
        assert!(
            pattern.is_match(value.as_str().unwrap()),
            "{}",
            json_of(&first)
        );
        let is_secret = ["random_bytes", "random_password"].contains(&type_name);
        assert_eq!(value.is_sensitive(), is_secret, "{address}");
        subject.stored = Some(first);
        assert_eq!(kit.plan(&subject).await.action, Action::None, "{address}");
    }
}

/// Recorded from OpenTofu with random 3.9.0 and time 0.14.0.
#[tokio::test]
async fn fixed_inputs_give_the_providers_results() {
    let (integer, time) = (
        "random_integer.this",
        json!({"rfc3339": "2024-02-29T23:30:05.25+02:00"}),
    );
    for (address, body, attribute, expected) in [
        (
            integer,
            json!({"seed": "12345", "min": 1, "max": 50000}),
            "result",
            json!(22644),
        ),
        (
            integer,
            json!({"seed": "x", "min": 0, "max": 255}),
            "result",
            json!(234),
        ),
        (
            integer,
            json!({"seed": "überall", "min": -5, "max": 9_000_000_000_000_i64}),
            "id",
            json!("5713198887292"),
        ),
        (
            "random_shuffle.this",
            json!({"seed": "rack", "input": ["a", "b", "c", "d", "e"], "result_count": 8}),
            "result",
            json!(["b", "d", "c", "a", "e", "c", "d", "b"]),
        ),
        ("time_static.this", time.clone(), "hour", json!(23)),
        (
            "time_static.this",
            time.clone(),
            "unix",
            json!(1_709_242_205),
        ),
        (
            "time_static.this",
            time.clone(),
            "id",
            time["rfc3339"].clone(),
        ),
    ] {
        let object = create(&kit_for(address), address, body).await;
        assert_eq!(json_of(&object)[attribute], expected);
    }
}

#[tokio::test]
async fn only_a_real_change_draws_again() {
    let (string, sleep) = ("random_string.this", "time_sleep.this");
    let plain = json!({"length": 20});
    for (address, old, new, action) in [
        (string, &plain, json!({"length": 21}), Action::Replace),
        (
            string,
            &plain,
            json!({"length": 20, "numeric": true, "min_upper": 0}),
            Action::None,
        ),
        (
            string,
            &plain,
            json!({"length": 20, "keepers": {"a": null}}),
            Action::Update,
        ),
        (
            string,
            &plain,
            json!({"length": 20, "keepers": {"a": "1"}}),
            Action::Replace,
        ),
        (
            string,
            &json!({"length": 20, "override_special": ""}),
            plain.clone(),
            Action::Update,
        ),
        (
            sleep,
            &json!({"create_duration": "1ms"}),
            json!({"create_duration": "9h"}),
            Action::Update,
        ),
        (
            "time_static.this",
            &json!({"rfc3339": "2020-01-01T00:00:00Z"}),
            json!({}),
            Action::None,
        ),
    ] {
        let kit = kit_for(address);
        let old = create(&kit, address, old.clone()).await;
        let subject = kit.subject(address, Some(&old), Some(new.clone()));
        assert_eq!(kit.plan(&subject).await.action, action, "{new}");
        let after = kit.apply(&subject).await.unwrap().unwrap();
        let is_kept = after.attributes.get("id") == old.attributes.get("id");
        assert_eq!(is_kept, action != Action::Replace, "{new}");
    }
}

#[tokio::test]
async fn a_password_from_an_older_provider_is_kept() {
    let (kit, address, body) = (
        harness("random"),
        "random_password.this",
        json!({"length": 8, "number": false}),
    );
    let mut old = create(&kit, address, body.clone()).await;
    old.attributes = old.attributes.without("numeric");
    let plan = kit
        .plan(&kit.subject(address, Some(&old), Some(body)))
        .await;
    assert_eq!(plan.action, Action::None);
}

#[tokio::test]
async fn an_import_plans_no_change() {
    let uuid = "aabbccdd-eeff-0011-2233-445566778899";
    for (type_name, id, body, attribute, expected) in [
        (
            "random_id",
            "a,b,AQA",
            json!({"byte_length": 2, "prefix": "a,b"}),
            "dec",
            json!("a,b256"),
        ),
        (
            "random_bytes",
            "AQA=",
            json!({"length": 2}),
            "hex",
            json!("0100"),
        ),
        (
            "random_integer",
            "7,1,9,s",
            json!({"min": 1, "max": 9, "seed": "s"}),
            "result",
            json!(7),
        ),
        (
            "random_password",
            "hunter2",
            json!({"length": 7}),
            "result",
            json!("hunter2"),
        ),
        ("random_uuid", uuid, json!({}), "result", json!(uuid)),
        (
            "time_sleep",
            ",30s",
            json!({"destroy_duration": "30s"}),
            "create_duration",
            json!(null),
        ),
        (
            "time_static",
            "2020-02-12T06:36:13Z",
            json!({}),
            "day",
            json!(12),
        ),
    ] {
        let kit = kit_for(type_name);
        let object = kit.import(type_name, id, body.clone()).await.unwrap();
        assert_eq!(json_of(&object)[attribute], expected);
        let subject = kit.subject(&format!("{type_name}.this"), Some(&object), Some(body));
        assert_eq!(kit.plan(&subject).await.action, Action::None, "{type_name}");
    }
}

#[tokio::test]
async fn what_cannot_be_drawn_is_refused_by_the_plan() {
    for (address, body, cause) in [
        (
            "random_integer.a",
            json!({"min": 2, "max": 1}),
            "less than `min`",
        ),
        (
            "random_integer.a",
            json!({"min": i64::MIN, "max": i64::MAX}),
            "2^63",
        ),
        (
            "random_id.a",
            json!({"byte_length": 1e12}),
            "from 0 to 65536",
        ),
        ("random_bytes.a", json!({"length": 1.5}), "whole number"),
        (
            "random_string.a",
            json!({"length": 3, "min_upper": 2, "min_lower": 2}),
            "sum",
        ),
        (
            "random_string.a",
            json!({"length": 3, "number": true, "numeric": false}),
            "disagree",
        ),
        (
            "random_string.a",
            json!({"length": 3, "upper": false, "lower": false, "number": false, "special": false}),
            "no characters",
        ),
        ("time_sleep.a", json!({}), "no duration"),
        (
            "time_sleep.a",
            json!({"create_duration": "1m30s"}),
            "not a duration",
        ),
        (
            "time_static.a",
            json!({"rfc3339": "2023-02-29T00:00:00Z"}),
            "RFC 3339",
        ),
    ] {
        let refusal = refusal(&kit_for(address), address, body).await;
        assert!(refusal.contains(cause), "{refusal}");
    }
}
