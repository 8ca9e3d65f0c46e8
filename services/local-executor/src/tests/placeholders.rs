use super::{create, harness};
use serde_json::json;
use underpin_executor::testing::Step;
use underpin_executor::{Action, Moved, Operation};
use underpin_values::{Path, Value};

const DATA: &str = "terraform_data.this";

#[tokio::test]
async fn a_new_input_updates_the_output_and_keeps_the_id() {
    let kit = harness("builtin");
    let first = create(&kit, DATA, json!({"input": "a"})).await;
    let same = kit.subject(DATA, Some(&first), Some(json!({"input": "a"})));
    assert_eq!(kit.plan(&same).await.action, Action::None);

    let subject = kit.subject(DATA, Some(&first), Some(json!({"input": "b"})));
    let plan = kit.plan(&subject).await;
    assert!(plan.planned.get("output").is_unknown());
    let mut step = Step::new(Operation::Update, &subject, &plan);
    let second = kit.run(&mut step).await.unwrap().object.unwrap();
    assert_eq!(second.attributes.get("output"), &Value::from("b"));
    assert_eq!(second.attributes.get("id"), first.attributes.get("id"));
    assert_eq!(kit.undo(&mut step).await.unwrap().object, Some(first));
}

#[tokio::test]
async fn a_changed_trigger_replaces_unless_it_is_ignored() {
    for (dialect, address, trigger) in [
        ("builtin", DATA, "triggers_replace"),
        ("null", "null_resource.this", "triggers"),
    ] {
        let kit = harness(dialect);
        let old = create(&kit, address, json!({trigger: {"build": "1"}})).await;
        let mut subject = kit.subject(address, Some(&old), Some(json!({trigger: {"build": "2"}})));
        let new = kit.apply(&subject).await.unwrap().unwrap();
        assert_ne!(new.attributes.get("id"), old.attributes.get("id"));

        subject.ignored.paths = vec![Path::attribute(trigger).join("build")];
        assert_eq!(kit.plan(&subject).await.action, Action::None);
        subject.force_replace = true;
        let successor = kit.apply(&subject).await.unwrap().unwrap();
        assert_eq!(
            successor.attributes.get(trigger).get("build"),
            &Value::from("2")
        );
    }
}

#[tokio::test]
async fn a_sensitive_input_gives_a_sensitive_output() {
    let kit = harness("builtin");
    let plain = create(&kit, DATA, json!({"input": "hunter2"})).await;
    for stored in [None, Some(&plain)] {
        let mut subject = kit.subject(DATA, stored, Some(json!({})));
        subject.config = subject
            .config
            .map(|config| config.with("input", Value::from("hunter2").marked()));
        assert!(
            kit.plan(&subject)
                .await
                .planned
                .get("output")
                .is_sensitive()
        );
        let object = kit.apply(&subject).await.unwrap().unwrap();
        assert!(object.attributes.get("output").is_sensitive());
    }
}

#[tokio::test]
async fn an_import_plans_no_change() {
    let kit = harness("null");
    let body = json!({"triggers": {"a": "b"}});
    let object = kit
        .import("null_resource", "17", body.clone())
        .await
        .unwrap();
    assert_eq!(object.attributes.get("id"), &Value::from("17"));
    let subject = kit.subject("null_resource.this", Some(&object), Some(body));
    assert_eq!(kit.plan(&subject).await.action, Action::None);
}

#[tokio::test]
async fn a_null_resource_moves_to_terraform_data_without_a_change() {
    let body = json!({"triggers": {"a": "b"}});
    let moved = Moved {
        from_dialect: "null".to_owned(),
        from_type: "null_resource".to_owned(),
        to_type: "terraform_data".to_owned(),
        stored: create(&harness("null"), "null_resource.this", body).await,
    };
    let kit = harness("builtin");
    let object = kit.convert(&moved).await.unwrap();
    assert_eq!(
        object.attributes.get("id"),
        moved.stored.attributes.get("id")
    );
    let body = json!({"triggers_replace": {"a": "b"}});
    let subject = kit.subject(DATA, Some(&object), Some(body));
    assert_eq!(kit.plan(&subject).await.action, Action::None);
}
