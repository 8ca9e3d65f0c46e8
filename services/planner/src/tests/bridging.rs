//! A provider with a native dialect, and a program of its own for the other types.

use underpin_proto as pb;
use underpin_values::{Schema, Type};

use super::model::{self, value};
use super::world::World;
use crate::evaluation::{Evaluation, Stage};

const THING: &str = r#"resource "model_thing" "a" { name = "a" }"#;
const GADGET: &str = r#"resource "model_gadget" "b" { name = "b" }"#;
const BLOCK: &str = r#"provider "model" { endpoint = "8006" }"#;

/// Its settings differ from the native ones, and it has `model_thing` too.
fn install(world: &World) {
    let thing = model::describe().dialects[0].resources["model_thing"].clone();
    let settings = Schema::new()
        .required("endpoint", Type::Number)
        .optional("retries", Type::Number);
    let types = ["model_thing", "model_gadget", "model_unused"];
    world.outside().program = Some(pb::Dialect {
        name: "plugin".to_owned(),
        settings: Some((&settings).into()),
        resources: types.map(|name| (name.to_owned(), thing.clone())).into(),
        needs_machine: true,
        ..Default::default()
    });
}

#[tokio::test]
async fn one_block_feeds_both_and_a_run_needs_nobody_for_the_schemas() {
    let world = World::new().await;
    install(&world);
    world.plan(&[BLOCK, THING].join("\n")).await;
    assert_eq!(world.outside().loads, []);

    let plan = world.run_plan(&world.plan(&[BLOCK, THING, GADGET].join("\n")).await);
    let loads = world.outside().loads.clone();
    let asked: Vec<_> = loads.iter().map(|it| &it.resources).collect();
    assert_eq!(asked, [&["model_gadget"]]);
    let describe = |it: &pb::Provider| {
        let version = it.plugin.as_ref().map_or("native", |it| &it.version);
        format!("{} {version} {}", it.executor, value(&it.settings))
    };
    let mut providers: Vec<_> = plan.providers.iter().map(describe).collect();
    providers.sort();
    let expected = [
        r#"model native { ca_file = null, endpoint = "8006" }"#,
        "provider 2.5.0 { endpoint = 8006, retries = null }",
    ];
    assert_eq!(providers, expected);

    let (planner, inputs) = (world.planner(), plan.inputs.unwrap());
    let mut run = Evaluation::open(&planner, &inputs, None, Stage::Apply)
        .await
        .unwrap();
    assert_eq!(run.advance(Vec::new()).await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_native_dialect_has_no_say_where_it_runs_no_type() {
    let world = World::new().await;
    install(&world);
    let block = r#"provider "model" {
                     version = ">= 7"
                     retries = 3
                   }"#;
    assert_eq!(world.validate(block).await.matches("Error").count(), 2);
    let plan = world.run_plan(&world.plan(&[block, GADGET].join("\n")).await);
    assert_eq!(
        plan.providers[0].plugin.as_ref().unwrap().constraints,
        ">= 7"
    );
}

#[tokio::test]
async fn a_stored_object_stays_bridged_when_its_type_becomes_native() {
    let world = World::with(THING).await;
    world.outside().state.resources[0].executor = pb::PROVIDER_EXECUTOR.to_owned();
    assert!(
        world
            .show(&world.plan(THING).await)
            .contains("not installed")
    );
    install(&world);
    let plan = world.run_plan(&world.plan(&THING.replace("\"a\" }", "\"c\" }")).await);
    assert!(plan.changes[0].after.as_ref().unwrap().is_bridged());
}
