//! What `show -json` says, as sorted lines that are the same from one run to the next.

use itertools::Itertools;
use serde_json::Value;

/// The attributes that a type draws by chance or takes from the clock.
const BY_CHANCE: [(&str, &str); 4] = [
    ("terraform_data", "id"),
    ("null_resource", "id"),
    (
        "random_",
        "id result bcrypt_hash b64_std b64_url base64 dec hex",
    ),
    ("time_sleep", "id"),
];

pub(super) fn plan(plan: &Value) -> Vec<String> {
    assert_eq!(plan["format_version"], "1.2");
    let variables = members(&plan["variables"]).map(|(name, it)| format!("{name}={}", it["value"]));
    let variables = Some(variables.sorted().join(" ")).filter(|all| !all.is_empty());
    let resources = items(&plan["resource_changes"]).map(|resource| {
        let change = &resource["change"];
        let mut line = format!("{} {}", actions(change), text(&resource["address"]));
        for (label, detail) in [
            ("from", &resource["previous_address"]),
            ("importing", &change["importing"]["id"]),
        ] {
            line.extend(detail.as_str().map(|it| format!(" {label} {it}")));
        }
        line + &after(change, text(&resource["type"]))
    });
    let outputs = members(&plan["output_changes"])
        .map(|(name, change)| format!("{} output.{name}{}", actions(change), after(change, "")));
    let variables = variables.map(|all| format!("given {all}"));
    let changes = resources.sorted().chain(outputs.sorted());
    variables.into_iter().chain(changes).collect()
}

pub(super) fn state(state: &Value) -> Vec<String> {
    let outputs = members(&state["values"]["outputs"]).map(|(name, output)| {
        let value = spell(&output["value"], &Value::Null, &output["sensitive"]);
        let type_name = output["type"].to_string().replace('"', "");
        format!("= output.{name} {value} as {type_name}")
    });
    let resources = resources(&state["values"]["root_module"]).into_iter();
    resources.sorted().chain(outputs.sorted()).collect()
}

/// Underpin stores no data sources.
fn resources(module: &Value) -> Vec<String> {
    let managed = items(&module["resources"]).filter(|resource| resource["mode"] == "managed");
    let own = managed.map(|resource| {
        let values = steady(&resource["values"], text(&resource["type"]));
        let values = spell(&values, &Value::Null, &resource["sensitive_values"]);
        format!("= {} {values}", text(&resource["address"]))
    });
    let below = items(&module["child_modules"]).flat_map(resources);
    own.chain(below).collect()
}

fn actions(change: &Value) -> String {
    items(&change["actions"]).map(text).join("+")
}

fn after(change: &Value, type_name: &str) -> String {
    if ["no-op", "delete", "forget"].contains(&actions(change).as_str()) {
        return String::new();
    }
    let value = steady(&change["after"], type_name);
    let value = spell(&value, &change["after_unknown"], &change["after_sensitive"]);
    format!(" {value}")
}

fn steady(attributes: &Value, type_name: &str) -> Value {
    let mut attributes = attributes.clone();
    let drawn = (BY_CHANCE.iter()).filter(|(prefix, _)| type_name.starts_with(prefix));
    for name in drawn.flat_map(|(_, names)| names.split(' ')) {
        if let Some(value) = attributes.get_mut(name).filter(|value| !value.is_null()) {
            *value = "*".into();
        }
    }
    attributes
}

/// Joins a value with the trees that flag its unknown and its sensitive parts. Null attributes are left out.
fn spell(value: &Value, unknown: &Value, sensitive: &Value) -> String {
    let spelt = match value {
        _ if *unknown == true => "?".to_owned(),
        Value::Array(all) => {
            let item = |at| spell(&value[at], &unknown[at], &sensitive[at]);
            format!("[{}]", (0..all.len()).map(item).join(", "))
        }
        Value::Object(_) => {
            let names = members(value).chain(members(unknown)).map(|(name, _)| name);
            let all = names.sorted().dedup().filter_map(|name| {
                let spelt = spell(&value[name], &unknown[name], &sensitive[name]);
                (spelt != "null").then(|| format!("{name}={spelt}"))
            });
            format!("{{{}}}", all.format(" "))
        }
        _ => value.to_string(),
    };
    if *sensitive == true && spelt != "null" {
        format!("secret({spelt})")
    } else {
        spelt
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
