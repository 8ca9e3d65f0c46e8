use serde_json::{Value as Json, json};

use super::*;
use crate::source::tests::contents;

const VARIABLES: &str = r#"
variable "size" {
  type    = number
  default = 3
  validation {
    condition     = var.size <= var.most
    error_message = "At most ${var.most}."
  }
}
variable "most" { default = 9 }
variable "note" { default = "" }
variable "password" {
  type      = string
  default   = "hunter2"
  sensitive = true
}
"#;

fn describe(error: &Error) -> String {
    let Error::Invalid(problems) = error else {
        panic!("{error}");
    };
    assert!(!format!("{problems:?}").contains("hunter2"));
    let at = problems[0].location.as_ref().unwrap();
    format!("{}:{}: {}", at.file, at.line, problems[0].summary)
}

fn load(file: &str) -> Result<Contents> {
    contents(&[("main.tf", VARIABLES), ("underpin.hcl", file)])
}

fn http(arguments: &str) -> String {
    format!("trigger \"t\" {{\nsource = \"http\"\n{arguments}\n}}\n")
}

/// What the last of the events sets.
fn outcome(arguments: &str, events: &[Json]) -> String {
    let as_saved_on_windows = format!("\u{feff}{}", http(arguments).replace('\n', "\r\n"));
    let contents = load(&as_saved_on_windows)
        .map_err(|it| describe(&it))
        .unwrap();
    let mut values = Values::new();
    for event in events {
        match contents.declared.triggers[0].evaluate(&contents, &Value::from_json(event), &values) {
            Ok(Some(set)) => values.extend(set),
            Ok(None) => return "ignored".to_owned(),
            Err(error) => return describe(&error),
        }
    }
    let show = |(name, value)| format!("{name} = {}", Value::try_from(value).unwrap());
    values.iter().map(show).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_trigger_sets_only_what_it_lists_and_only_valid_values() {
    let scale = |event| outcome("variables = { size = event.size }", &[event]);
    assert_eq!(scale(json!({"size": "5", "most": 100})), "size = 5");
    assert_eq!(
        scale(json!({"size": 10, "most": 100})),
        "underpin.hcl:3: invalid value for the variable `size`: At most 9."
    );
    assert!(scale(json!({"size": "many"})).contains("invalid value for the variable `size`"));
    assert!(scale(json!({})).starts_with("underpin.hcl:3: "));
}

#[test]
fn var_holds_what_earlier_events_have_set() {
    let grow = "when = var.size < 6\nvariables = { size = var.size + event }";
    assert_eq!(outcome(grow, &[json!(1), json!(2)]), "size = 6");
    assert_eq!(outcome(grow, &[json!(3), json!(1)]), "ignored");
}

#[test]
fn the_text_of_an_event_is_only_a_value() {
    let text = "${file(\"main.tf\")} %{ if true }\"\nsize = 9";
    assert_eq!(
        outcome("variables = { note = \"<${event}>\" }", &[json!(text)]),
        format!("note = {}", Value::from(format!("<{text}>")))
    );
}

#[test]
fn a_sensitive_value_stays_hidden() {
    let set = |arguments| outcome(arguments, &[json!("hunter2")]);
    assert!(!set("variables = { password = event }").contains("hunter2"));
    assert!(set("variables = { note = upper(var.password) }").contains("a sensitive value"));
    assert!(set("variables = { size = tonumber(var.password) }").contains("tonumber"));
}

#[test]
fn a_variable_that_no_trigger_lists_returns_to_the_files() {
    let earlier = [("size".to_owned(), (&Value::from_json(&json!(7))).into())].into();
    let size = |arguments| {
        load(&http(arguments))
            .unwrap()
            .var(&earlier)
            .unwrap()
            .get("size")
            .as_u64()
    };
    assert_eq!(size("variables = { size = event }"), Some(7));
    assert_eq!(size(""), Some(3));
}

#[test]
fn mistakes_in_the_file_are_found_with_their_line() {
    let check = |file: &str, line: u32, expected: &str| {
        let found = describe(&load(file).err().expect(file));
        assert!(
            found.starts_with(&format!("underpin.hcl:{line}: ")),
            "{found}"
        );
        assert!(found.contains(expected), "{found}");
    };
    for (argument, expected) in [
        (
            "variables = { note = file(event.path) }",
            "`file` cannot be called",
        ),
        ("when = can(core::fileexists(\"a\"))", "cannot be called"),
        (
            "variables = { note = templatestring(event, {}) }",
            "cannot be called",
        ),
        ("variables = { note = timestamp() }", "cannot be called"),
        ("variables = { note = local.a }", "`local` is not available"),
        ("variables = { note = path.cwd }", "`path` is not available"),
        ("variables = event", "must list the variables"),
        (
            "variables = { (event.name) = 1 }",
            "must list the variables",
        ),
        ("variables = { sise = 1 }", "no variable `sise`"),
        ("when = var.sise > 1", "no variable `sise`"),
        ("policy = \"aply\"", "cannot be `aply`"),
        ("policy = event.policy", "only a constant"),
        ("max_changes = -1", "whole number"),
        ("cron = \"0 3 * * *\"", "no argument `cron`"),
        (
            "policy = \"apply\"\ndrift = \"report\"",
            "no argument `policy`",
        ),
    ] {
        check(&http(argument), 3, expected);
    }
    check(&http("").repeat(2), 5, "used twice");
    check(&http("").replace("http", "git"), 2, "follows a branch");
    check(&http("").replace("http", "schedule"), 1, "needs `cron`");
    check(
        &http("cron = \"0 24 * * *\"").replace("http", "schedule"),
        3,
        "no hour",
    );
    check(
        &http("").replace("\"t\"", "\"a/b\""),
        1,
        "name is not valid",
    );
    check("triger \"t\" {}", 1, "no block `triger`");
    check("webhook \"w\" { url = \"example.org\" }", 1, "https://");
    check(
        "webhook \"w\" {\nurl = \"https://example.org\"\nevents = [\"done\"]\n}",
        3,
        "kinds",
    );
}

#[test]
fn the_manuals_netbox_trigger_adds_changes_and_removes_a_machine() {
    let manual = include_str!("../../../../docs/triggers.md");
    let mut examples = manual.split("```").filter_map(|it| it.strip_prefix("hcl"));
    let example = examples.find(|it| it.contains("netbox")).unwrap();
    let variable = "variable \"machines\" {\ntype = map(object({ name = string, memory = number }))\ndefault = {}\n}";
    let contents = contents(&[("main.tf", variable), ("underpin.hcl", example)]).unwrap();
    let mut values = Values::new();
    for (kind, id, memory) in [
        ("created", 1, 1),
        ("created", 2, 1),
        ("updated", 2, 4),
        ("deleted", 1, 1),
    ] {
        let data = json!({"id": id, "name": "vm", "memory": memory, "cluster": {"name": "lab"}});
        let event = Value::from_json(&json!({"event": kind, "data": data}));
        let set = contents.declared.triggers[0].evaluate(&contents, &event, &values);
        values = set.unwrap().unwrap();
    }
    let machines = Value::try_from(&values["machines"]).unwrap().to_json();
    assert_eq!(machines, Ok(json!({"2": {"name": "vm", "memory": 4}})));
}
