mod files;
mod generated;
mod local_exec;
mod placeholders;
mod template;

use serde_json::{Value as Json, json};
use std::path::Path;
use underpin_executor::testing::Harness;
use underpin_executor::{Machine, Object, with_machine};

fn harness(dialect: &str) -> Harness {
    Harness::new(crate::executor(), dialect, json!({}), Default::default())
}

fn harness_in(root: &Path, dialect: &str) -> Harness {
    let machine = Machine {
        root: root.to_owned(),
        environment: [("PATH".to_owned(), "/usr/bin:/bin".into())].into(),
    };
    let executor = with_machine(crate::executor(), machine);
    Harness::new(executor, dialect, json!({}), Default::default())
}

async fn create(kit: &Harness, address: &str, body: Json) -> Object {
    let created = kit.apply(&kit.subject(address, None, Some(body))).await;
    created.unwrap().unwrap()
}

async fn refusal(kit: &Harness, address: &str, body: Json) -> String {
    let plan = kit.plan(&kit.subject(address, None, Some(body))).await;
    plan.first_error().expect("it was accepted").to_string()
}
