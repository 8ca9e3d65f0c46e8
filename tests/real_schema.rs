//! Holds the requests that Underpin sends against the API schema that Proxmox publishes.
//!
//! The lab could share a misunderstanding with the executor. The schema cannot.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::{Map, Value};
use underpin_lab::System;

use crate::campaigns::{DESTROY, REFUSE, REPLACE, UPDATE, fleet};
use crate::drawn::{Case, DIALECTS};
use crate::support::{Scene, shared, writes_to};

type Verdict = Result<(), String>;
type Parameters = Vec<(String, String)>;

/// Reads that the extract of the schema leaves out.
const NOT_IN_THE_EXTRACT: [&str; 6] = [
    "GET /cluster/ha/groups",
    "GET /cluster/ha/rules",
    "GET /cluster/ha/status/current",
    "GET /nodes/{node}/query-url-metadata",
    "GET /storage",
    "GET /storage/{storage}",
];

static SCHEMA: LazyLock<Map<String, Value>> = LazyLock::new(|| {
    serde_json::from_slice(&std::fs::read(shared("data/pve-api-schema.json")).unwrap()).unwrap()
});

#[track_caller]
pub(crate) fn assert_requests_conform(scene: &Scene) {
    let mut requests = scene.lab.requests();
    requests.retain(|request| request.system == System::Proxmox);
    assert!(!requests.is_empty());
    for request in requests {
        let body = request
            .body
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| {
                (
                    name.clone(),
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned),
                )
            });
        let parameters = body.chain(request.query.clone()).collect();
        let path = request.path.strip_prefix("/api2/json").unwrap();
        if let Err(problem) = check_request(&request.method, path, parameters) {
            panic!("{problem}, in {request:?}");
        }
    }
}

fn check_request(method: &str, path: &str, mut parameters: Parameters) -> Verdict {
    let line = format!("{method} {path}");
    if NOT_IN_THE_EXTRACT
        .iter()
        .any(|template| match_template(template, &line).is_some())
    {
        return Ok(());
    }
    let (in_path, endpoint) = (SCHEMA.iter())
        .filter_map(|(template, endpoint)| Some((match_template(template, &line)?, endpoint)))
        .min_by_key(|(in_path, _)| in_path.len())
        .ok_or("no such endpoint")?;
    parameters.extend(in_path);
    check_members(&endpoint["parameters"]["properties"], &parameters)
}

/// The values of the template's `{placeholders}`, if the line fits it.
fn match_template(template: &str, line: &str) -> Option<Parameters> {
    if template.split('/').count() != line.split('/').count() {
        return None;
    }
    let mut values = Vec::new();
    for (expected, actual) in template.split('/').zip(line.split('/')) {
        match expected
            .strip_prefix('{')
            .and_then(|rest| rest.strip_suffix('}'))
        {
            Some(name) => {
                values.push((
                    name.to_owned(),
                    percent_decode_str(actual).decode_utf8().ok()?.into(),
                ));
            }
            None if expected == actual => {}
            None => return None,
        }
    }
    Some(values)
}

fn check_members(rules: &Value, members: &Parameters) -> Verdict {
    let is_given = |name: &str| members.iter().any(|(given, _)| given == name);
    for (name, value) in members {
        let indexed = format!("{}[n]", name.trim_end_matches(|c: char| c.is_ascii_digit()));
        let rule = rules.get(name).or(rules
            .get(indexed)
            .filter(|_| name.ends_with(char::is_numeric)));
        let rule = rule.ok_or(format!("{name} is unknown"))?;
        check_value(rule, value).map_err(|problem| format!("{name}: {problem}"))?;
        if let Some(other) = rule["requires"].as_str().filter(|other| !is_given(other)) {
            return Err(format!("{name} requires {other}"));
        }
    }
    for (name, rule) in rules.as_object().into_iter().flatten() {
        if rule["optional"] != 1 && rule["alias"].is_null() && !is_given(name) {
            return Err(format!("{name} is missing"));
        }
    }
    Ok(())
}

fn check_value(rule: &Value, value: &str) -> Verdict {
    let number = value.parse::<f64>().ok();
    let length = value.chars().count() as f64;
    let within = |actual: f64, least: &str, most: &str| {
        rule[least].as_f64().is_none_or(|least| actual >= least)
            && rule[most].as_f64().is_none_or(|most| actual <= most)
    };
    let has_type = match rule["type"].as_str() {
        Some("boolean") => matches!(value, "0" | "1"),
        Some("integer") => value.parse::<i64>().is_ok(),
        Some("number") => number.is_some(),
        _ => true,
    };
    let fits = |pattern: &str| {
        let pattern = format!(
            "^(?:{})$",
            pattern.replace("(?^:", "(?:").replace("(?^i:", "(?i:")
        );
        Regex::new(&pattern).unwrap().is_match(value)
    };
    let checks = [
        ("type", has_type),
        (
            "enum",
            rule["enum"]
                .as_array()
                .is_none_or(|all| all.iter().any(|each| each == value)),
        ),
        (
            "range",
            number.is_none_or(|number| within(number, "minimum", "maximum")),
        ),
        ("length", within(length, "minLength", "maxLength")),
        ("pattern", rule["pattern"].as_str().is_none_or(fits)),
    ];
    match checks.iter().find(|(_, holds)| !holds) {
        Some((what, _)) => Err(format!("{value:?} is outside its {what}")),
        None if rule["format"].is_object() => check_property_string(&rule["format"], value),
        None => Ok(()),
    }
}

fn check_property_string(rules: &Value, text: &str) -> Verdict {
    let default_key = rules
        .as_object()
        .unwrap()
        .iter()
        .find(|(_, rule)| rule["default_key"] == 1);
    let mut members = Parameters::new();
    for part in text.split(',') {
        let bare = default_key.map(|(key, _)| (key.as_str(), part));
        let (key, value) = part
            .split_once('=')
            .or(bare)
            .ok_or(format!("{part:?} has no key"))?;
        // `virtio=MAC` stands for `model=virtio,macaddr=MAC`.
        if let Some(named_by_key) = rules[key]["keyAlias"].as_str() {
            members.push((named_by_key.to_owned(), key.to_owned()));
        }
        members.push((
            rules[key]["alias"].as_str().unwrap_or(key).to_owned(),
            value.to_owned(),
        ));
    }
    check_members(rules, &members)
}

#[test]
#[ignore = "needs the Proxmox API schema"]
fn day_two_changes_and_their_undos_conform() {
    for change in [UPDATE, REPLACE, DESTROY] {
        let scene = fleet();
        scene.apply(change.from.unwrap()).exits(0);
        if change.to != DESTROY.to {
            let start = scene.inject(writes_to("/qemu/102/status/start$"), REFUSE);
            scene.apply(change.to).exits(1);
            start.release();
        }
        scene.apply(change.to).exits(0);
        assert_requests_conform(&scene);
    }
}

#[test]
#[ignore = "needs the Proxmox API schema"]
fn drawn_vms_of_every_dialect_conform() {
    for (dialect, seed) in DIALECTS.into_iter().flat_map(|it| [(it, 5), (it, 6)]) {
        assert_requests_conform(&Case::draw(dialect, seed).run().unwrap().scene);
    }
}

#[test]
#[ignore = "needs the Proxmox API schema"]
fn a_bad_request_is_rejected() {
    const CONFIG: &str = "PUT /nodes/pm1/qemu/100/config";
    let verdict = |line: &str, parameters: &str| {
        let (method, path) = line.split_once(' ').unwrap();
        let pairs = parameters
            .split_whitespace()
            .map(|pair| pair.split_once('=').unwrap());
        check_request(
            method,
            path,
            pairs
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    };
    let good = "cores=2 onboot=1 net0=virtio=BC:24:11:00:00:01,tag=7 scsi1=ceph:4,cache=none";
    assert_eq!(verdict(CONFIG, good), Ok(()));

    for (line, parameters, problem) in [
        ("PATCH /nodes/pm1/qemu/100/config", "", "no such endpoint"),
        ("POST /nodes/pm1/qemu/100/start", "", "no such endpoint"),
        (
            "GET /nodes/pm1/qemu/99/config",
            "",
            r#"vmid: "99" is outside its range"#,
        ),
        (
            "POST /nodes/pm1/qemu/100/clone",
            "name=a",
            "newid is missing",
        ),
        ("GET /pools", "type=qemu", "type requires poolid"),
        (CONFIG, "desc=a", "desc is unknown"),
        (CONFIG, "net=virtio", "net is unknown"),
        (CONFIG, "cores=two", r#"cores: "two" is outside its type"#),
        (
            CONFIG,
            "onboot=true",
            r#"onboot: "true" is outside its type"#,
        ),
        (CONFIG, "bios=uefi", r#"bios: "uefi" is outside its enum"#),
        (
            CONFIG,
            "serial0=pipe",
            r#"serial0: "pipe" is outside its pattern"#,
        ),
        (
            CONFIG,
            "vga=serial0,memory=0",
            r#"vga: memory: "0" is outside its range"#,
        ),
        (CONFIG, "net0=virtio,vlan=7", "net0: vlan is unknown"),
        (CONFIG, "net0=bridge=vmbr0", "net0: model is missing"),
    ] {
        assert_eq!(verdict(line, parameters), Err(problem.to_owned()));
    }
}
