use std::time::Duration;

use insta::assert_snapshot;
use underpin_proto as pb;

use super::model::value;
use super::world::World;
use crate::evaluation::{Evaluation, Stage};

const PAIR: &str = r#"
resource "model_thing" "a" { name = "a" }
resource "model_thing" "b" {
  name       = "b"
  depends_on = [model_thing.a]
}
"#;

fn destroy() -> pb::PlanRequest {
    pb::PlanRequest {
        destroy: true,
        ..Default::default()
    }
}

#[tokio::test]
async fn instances_are_compared_in_waves_and_unknowns_are_left_to_the_run() {
    let world = World::new().await;
    world.plant("old");
    let reply = world
        .plan(
            r#"
        data "model_lookup" "now" { name = "old" }
        resource "model_thing" "ip" {
          count = 2
          name  = "ip${count.index}-${data.model_lookup.now.id}"
        }
        data "model_lookup" "later" { name = model_thing.ip[0].name }
        resource "model_thing" "vm" { name = data.model_lookup.later.id }
        output "id" { value = model_thing.vm.id }"#,
        )
        .await;
    assert_snapshot!(world.show(&reply), @"
    Create model_thing.ip[0]
    Create model_thing.ip[1]
    Create model_thing.vm
    Read data.model_lookup.later
    output id: null -> (known after apply)
    step 0: Create model_thing.ip[0] after []
    step 1: Create model_thing.ip[1] after []
    step 2: Barrier - after [0, 1]
    step 3: Read data.model_lookup.later after [2]
    step 4: Create model_thing.vm after [3] deferred
    settled data.model_lookup.now
    ");
    let requests = [
        "data.model_lookup.now",
        "model_thing.ip[0] model_thing.ip[1]",
        "model_thing.vm",
    ];
    assert_eq!(world.outside().model.requests, requests);
    let plan = world.run_plan(&reply);
    assert_eq!(
        plan.changes[3].after.as_ref().unwrap().depends_on,
        ["model_thing.ip"]
    );
    assert_eq!(plan.providers[0].target, "model");
}

#[tokio::test]
async fn a_plan_right_after_an_apply_is_empty() {
    let world = World::with(PAIR).await;
    let reply = world.plan(PAIR).await;
    assert_eq!(world.show(&reply), "no ticket");
    assert_eq!(reply.plan.unwrap().unchanged, 2);
}

#[tokio::test]
async fn what_changes_only_in_state_still_gets_a_ticket() {
    let world = World::with(PAIR).await;
    let independent = PAIR.replace("[model_thing.a]", "[]");
    assert_snapshot!(world.show(&world.plan(&independent).await), @"store model_thing.b");
    let with_output = format!("{PAIR}output \"id\" {{ value = model_thing.a.id }}");
    assert_snapshot!(world.show(&world.plan(&with_output).await), @r#"output id: null -> "id-a""#);
    world.outside().state.resources[0].owed = "grow".to_owned();
    assert_eq!(
        world.run_plan(&world.plan(PAIR).await).refresh.unwrap().put[0].owed,
        ""
    );
    world.outside().model.things.clear();
    assert_snapshot!(world.show(&world.plan("").await), @"
    drop model_thing.a
    drop model_thing.b
    ");
}

#[tokio::test]
async fn adding_or_removing_count_moves_the_object() {
    let (single, counted) = (
        "resource \"model_thing\" \"a\" {\n name = \"a\"\n}",
        "resource \"model_thing\" \"a\" {\n name = \"a\"\n count = 1\n}",
    );
    let world = World::with(single).await;
    assert_eq!(
        world.show(&world.plan(counted).await),
        "None model_thing.a[0]\ndrop model_thing.a\nstore model_thing.a[0]"
    );
    let world = World::with(counted).await;
    assert_eq!(
        world.show(&world.plan(single).await),
        "None model_thing.a\ndrop model_thing.a[0]\nstore model_thing.a"
    );
}

#[tokio::test]
async fn a_deposed_object_follows_a_move_and_blocks_none() {
    let moved = r#"
        resource "model_thing" "z" { name = "a" }
        moved {
          from = model_thing.a
          to   = model_thing.z
        }"#;
    for address in ["model_thing.a", "model_thing.z"] {
        let world = World::with(PAIR).await;
        let deposed = pb::ResourceKey {
            address: address.to_owned(),
            deposed: "run-1".to_owned(),
        };
        world.outside().state.resources[1].key = Some(deposed.clone());
        let run = world.run_plan(&world.plan(moved).await);
        assert_eq!(run.refresh.unwrap().put[0].address(), "model_thing.z");
        let [delete] = &run.changes[..] else {
            panic!("{:#?}", run.changes);
        };
        assert_eq!(delete.address(), "model_thing.z");
        let former = Some(deposed).filter(|_| address == "model_thing.a");
        assert_eq!(delete.moved_from, former);
    }
}

#[tokio::test]
async fn orphans_and_deposed_objects_go_in_reverse_order_without_their_provider_in_the_files() {
    let world = World::with(PAIR).await;
    world.outside().state.resources[1]
        .key
        .as_mut()
        .unwrap()
        .deposed = "run-1".to_owned();
    // What this one is owed is not its deletion.
    world.outside().state.resources[0].owed = "grow".to_owned();
    assert_snapshot!(world.show(&world.plan("").await), @"
    Delete model_thing.a
    Delete model_thing.b owed
    step 0: Delete model_thing.b after []
    step 1: Delete model_thing.a after [0]
    ");
}

#[tokio::test]
async fn a_destroy_configures_providers_from_stored_values_and_needs_nothing_else() {
    let world = World::with(PAIR).await;
    let main = format!(
        r#"{PAIR}
        data "model_lookup" "gone" {{ name = "gone" }}
        data "model_lookup" "a" {{ name = model_thing.a.name }}
        resource "model_thing" "never_made" {{
          count = length(data.model_lookup.gone.id)
          name  = "x"
        }}
        provider "model" {{
          alias    = "inner"
          endpoint = data.model_lookup.a.id
        }}"#
    );
    world.outside().state.resources[1].provider += ".inner";
    let reply = world.plan_with(&main, destroy()).await;
    let plan = world.run_plan(&reply);
    assert_eq!(reply.diagnostics, []);
    assert_eq!(
        plan.changes
            .iter()
            .map(pb::Change::action)
            .collect::<Vec<_>>(),
        [pb::Action::Delete; 2]
    );
    let inner = &plan.providers[plan.changes[1].provider as usize];
    assert_eq!(
        value(&inner.settings).get("endpoint").as_str(),
        Some("id-a")
    );

    let unreadable = main.replace("data.model_lookup.a.id", "data.model_lookup.gone.id");
    assert_snapshot!(world.show(&world.plan_with(&unreadable, destroy()).await), @r#"
    Error: no such thing (line 8) data.model_lookup.gone
    Error: the instances of this block are not known until apply (line 11)
    Error: the settings of provider["registry.terraform.io/hashicorp/model"].inner are not known yet, but a delete needs them (line 14) model_thing.b
    "#);
    assert_snapshot!(world.show(&world.plan_with(PAIR, destroy()).await), @r#"Error: the files no longer configure provider["registry.terraform.io/hashicorp/model"].inner, but a delete needs it model_thing.b"#);
}

#[tokio::test]
async fn prevent_destroy_stops_a_replacement_a_shrink_and_a_destroy() {
    let main = "resource \"model_thing\" \"a\" {\n count = 1\n name = \"one\"\n lifecycle { prevent_destroy = true }\n}";
    let world = World::with(main).await;
    let refusal = |fate| {
        format!(
            "Error: the plan would {fate} an object that has `prevent_destroy` (line 1) model_thing.a[0]"
        )
    };
    assert_eq!(
        world.show(&world.plan(&main.replace("one", "two")).await),
        refusal("replace")
    );
    assert_eq!(
        world.show(&world.plan(&main.replace('1', "0")).await),
        refusal("delete")
    );
    assert_eq!(
        world.show(&world.plan_with(main, destroy()).await),
        refusal("delete")
    );
}

#[tokio::test]
async fn a_clash_stands_unless_the_plan_removes_its_holder() {
    let world = World::with(r#"resource "model_thing" "old" { name = "ours" }"#).await;
    world.plant("theirs");
    let main = "resource \"model_thing\" \"new\" {\n name = \"ours\"\n}";
    assert_snapshot!(world.show(&world.plan(main).await), @"
    Create model_thing.new
    Delete model_thing.old parks
    step 0: Park model_thing.old after []
    step 1: Create model_thing.new after [0]
    step 2: Delete model_thing.old after []
    ");
    assert_snapshot!(world.show(&world.plan(&main.replace("ours", "theirs")).await), @"Error: the name is taken (line 2) model_thing.new");
}

#[tokio::test]
async fn a_plan_during_a_run_marks_its_objects_and_cannot_be_applied() {
    let world = World::new().await;
    let started = pb::record::Started {
        plan: Some(world.run_plan(&world.plan(PAIR).await)),
        ..Default::default()
    };
    world.outside().open_run = vec![pb::Record {
        event: Some(pb::record::Event::Started(started)),
        ..Default::default()
    }];
    world.outside().state.open_run = "run-1".to_owned();
    world.plant("a");
    assert_snapshot!(world.show(&world.plan(PAIR).await), @"
    Note: the name is taken (line 2) model_thing.a
    Create model_thing.a in flight
    Create model_thing.b in flight
    no ticket
    ");
}

#[tokio::test]
async fn a_problem_is_located_and_said_once() {
    let world = World::with(PAIR).await;
    let main = "provider \"model\" {}\nresource \"model_thing\" \"n\" {\n count = 9\n name = count.index\n size = 0\n}";
    let reply = world.plan(main).await;
    assert_snapshot!(world.show(&reply), @"Error: too small (line 5) model_thing.n[0]");
    assert_eq!(
        reply.diagnostics[0].detail,
        "The same goes for 8 more instances."
    );
    world.outside().model.offline = true;
    assert_snapshot!(world.show(&world.plan(main).await), @"Error: no route (line 1)");
}

#[tokio::test]
async fn a_create_shows_its_arguments_but_no_secret() {
    let main = r#"resource "model_thing" "a" {
      name     = "a"
      size     = sensitive(1)
      password = "hunter2"
    }"#;
    let plan = World::new().await.plan(main).await.plan.unwrap();
    let shown = plan.entries[0]
        .differences
        .iter()
        .map(|each| format!("{} = {}\n", each.argument, value(&each.after)));
    assert_snapshot!(shown.collect::<String>(), @r#"
    name = "a"
    password = (sensitive value)
    size = (sensitive value)
    "#);
}

#[tokio::test]
async fn secrets_reach_neither_the_plan_nor_its_hash() {
    let main =
        |size| format!("resource \"model_thing\" \"a\" {{\n name = \"a\"\n size = {size}\n}}");
    let world = World::with(&main("1234")).await;
    let reply = world.plan(&main("sensitive(5678)")).await;
    let plan = reply.plan.unwrap();
    let size = &plan.entries[0].differences[0];
    assert!(
        [value(&size.before), value(&size.after)]
            .iter()
            .all(|each| each.is_null() && each.is_sensitive())
    );
    assert_eq!(
        world
            .plan(&main("sensitive(8765)"))
            .await
            .plan
            .unwrap()
            .hash,
        plan.hash
    );
    assert_ne!(
        world.plan(&main("8765")).await.plan.unwrap().hash,
        plan.hash
    );
    let refusal = world
        .plan(&main("sensitive(0)"))
        .await
        .diagnostics
        .remove(0)
        .location
        .unwrap();
    assert_eq!((refusal.line, refusal.source.as_str()), (3, ""));
}

#[tokio::test]
async fn only_the_time_of_the_plan_is_known_in_a_plan() {
    let world = World::new().await;
    let reply = world
        .plan("output \"a\" { value = plantimestamp() }\noutput \"b\" { value = timestamp() }")
        .await;
    let plan = world.run_plan(&reply);
    let outputs = reply.plan.unwrap().outputs;
    assert!(
        value(&outputs[0].after)
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .is_ok()
    );
    assert!(value(&outputs[1].after).is_unknown() && plan.evaluates);
}

#[tokio::test]
async fn a_provider_brings_its_variables_and_files() {
    let world = World::new().await;
    world
        .outside()
        .environment
        .insert("MODEL_CA".to_owned(), "ca.pem".to_owned());
    assert_snapshot!(world.show(&world.plan(PAIR).await), @"Error: the file that `MODEL_CA` names does not exist (line 2) model_thing.a");
    world.write("ca.pem", "certificate");
    let provider = world.run_plan(&world.plan(PAIR).await).providers.remove(0);
    assert_eq!(provider.environment["MODEL_CA"], "ca.pem");
    assert_eq!(provider.files["ca_file"], b"certificate");
}

#[tokio::test]
async fn the_lock_and_then_the_constraints_pick_the_dialect() {
    let world = World::new().await;
    let requiring = |version| {
        format!(
            "terraform {{\n required_providers {{\n model = {{ version = \"{version}\" }}\n }}\n}}{PAIR}"
        )
    };
    let dialect = async |main: &str| {
        world
            .run_plan(&world.plan(main).await)
            .providers
            .remove(0)
            .dialect
    };
    assert_eq!(dialect(PAIR).await, "v2");
    assert_eq!(dialect(&requiring("~> 1.4")).await, "v1");
    assert_snapshot!(world.validate(&requiring(">= 3")).await, @"
    Error: no supported version of provider `hashicorp/model` meets the constraints (line 3)
    Error: the resource type `model_thing` is not supported (line 6)
    ");
    let lock = |version| {
        format!(
            "provider \"registry.terraform.io/hashicorp/model\" {{\n version = \"{version}\"\n}}"
        )
    };
    world.write(".terraform.lock.hcl", &lock("1.2.3"));
    assert_eq!(dialect(PAIR).await, "v1");
    world.write(".terraform.lock.hcl", &lock("2.0.0-rc1"));
    assert_eq!(dialect(PAIR).await, "v2");
}

#[tokio::test]
async fn a_provider_is_not_bridged_while_an_executor_is_away() {
    let world = World::among(&["model"], Duration::ZERO).await;
    assert_snapshot!(world.validate(r#"resource "other_thing" "a" {}"#).await, @"Error: not installed (line 1)");
    let world = World::among(&["absent", "model"], Duration::ZERO).await;
    assert_snapshot!(world.validate(r#"resource "other_thing" "a" {}"#).await, @"Error: the `absent` executor did not answer");
}

#[tokio::test]
async fn terraforms_state_stops_a_first_apply() {
    let apply = |new_stack| pb::PlanRequest {
        for_apply: true,
        new_stack,
        ..Default::default()
    };
    let world = World::new().await;
    let with_backend = "terraform {\n backend \"s3\" {}\n}";
    assert_snapshot!(world.show(&world.plan_with(with_backend, apply(false)).await), @"
    Note: the `s3` backend is not used (line 2)
    Error: Terraform may already manage these resources (line 2)
    ");
    world.write("terraform.tfstate", "{}");
    assert_snapshot!(world.show(&world.plan_with("", apply(false)).await), @"Error: Terraform may already manage these resources");
    assert_snapshot!(world.show(&world.plan("").await), @"
    Warning: Terraform may already manage these resources
    no ticket
    ");
    assert_eq!(
        world.show(&world.plan_with("", apply(true)).await),
        "no ticket"
    );
    world.outside().state.state_revision = 1;
    assert_eq!(
        world.show(&world.plan_with("", apply(false)).await),
        "no ticket"
    );
}

#[tokio::test]
async fn a_vanished_object_is_made_again_and_the_plan_says_why() {
    let world = World::with(PAIR).await;
    world.outside().model.things.remove("b");
    assert_snapshot!(world.show(&world.plan(PAIR).await), @"
    Note: its object was deleted outside Underpin (line 3) model_thing.b
    Create model_thing.b
    step 0: Create model_thing.b after []
    ");
}

#[tokio::test]
async fn another_planner_repeats_an_evaluation_from_its_bundle_alone() {
    let world = World::new().await;
    world.write("motd", "hello");
    let main = r#"output "all" { value = [file("motd"), plantimestamp(), uuid(), uuid()] }"#;
    let mut inputs = world.run_plan(&world.plan(main).await).inputs.unwrap();
    let evaluate = async |inputs: &pb::Inputs| {
        let mut evaluation = Evaluation::open(&world.planner(), inputs, None, Stage::Apply).await?;
        evaluation.advance(Vec::new()).await?;
        let all = value(&evaluation.outputs().values.remove("all"));
        Ok::<_, Vec<pb::Diagnostic>>((all, evaluation.take_exchanges()))
    };

    let (first, asked) = evaluate(&inputs).await.unwrap();
    assert_eq!(first.elements()[0].as_str(), Some("hello"));
    assert_ne!(first.elements()[2], first.elements()[3]);
    inputs.bundle.extend(asked);
    assert_eq!(evaluate(&inputs).await.unwrap(), (first, Vec::new()));
}

#[tokio::test]
async fn try_does_not_hide_that_the_submitter_is_gone() {
    let world = World::new().await;
    let main = r#"output "a" { value = try(file("${uuid()}.txt"), "fallback") }"#;
    let inputs = world.run_plan(&world.plan(main).await).inputs.unwrap();
    let mut evaluation = Evaluation::open(&world.planner(), &inputs, None, Stage::Apply)
        .await
        .unwrap();
    let problems = evaluation.advance(Vec::new()).await.err().unwrap();
    assert_eq!(problems[0].summary, "the files cannot be read");
}
