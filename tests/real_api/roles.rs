//! Tokens and their roles.

use std::collections::BTreeSet;

use serde_json::json;

use super::{WEB, approve, ask, operations, path_of, propose, scene};
use crate::support::Gateway;

/// Each role, with what it may do.
const ROLES: [(&str, &[&str]); 4] = [
    ("read", &["read"]),
    ("trigger", &["trigger"]),
    ("approve", &["read", "approve"]),
    ("admin", &["read", "trigger", "approve", "admin"]),
];

/// The manual's rows look like ``| `GET`, `PUT` `/v1/...` | role | ... |``.
fn roles_in_the_manual() -> BTreeSet<[String; 3]> {
    let mut rows = BTreeSet::new();
    for line in include_str!("../../docs/api.md").lines() {
        let cells: Vec<_> = line
            .split('|')
            .map(|cell| cell.trim().trim_matches('`'))
            .collect();
        if let ["", methods, route, role, ..] = cells[..]
            && route.starts_with("/v1/")
        {
            let row = |method| [method, route, role].map(str::to_owned);
            rows.extend(methods.split(", ").map(row));
        }
    }
    rows
}

#[test]
#[ignore = "needs NATS"]
fn every_operation_refuses_without_its_role() {
    let gateway = Gateway::start(&scene(), &[]);
    let tokens = ROLES.map(|(role, grants)| (gateway.token(role, role), grants));
    let wish = json!({ "name": "tenant", "roles": ["admin"], "stacks": ["other"] });
    let tenant = gateway.post("/v1/tokens", &wish);
    let tenant = tenant["secret"].as_str().unwrap();

    let mut documented = BTreeSet::new();
    for (method, route, operation) in operations(&gateway) {
        println!("{method} {route}");
        let needed = operation["security"][0]["token"][0].as_str();
        let request = || gateway.request(&method, &path_of(&route, "web", "1", "r"));
        ask(request()).is(401);
        ask(request().bearer_auth("underpin_wrong")).fails_with(401, "unknown");
        for (token, grants) in &tokens {
            let reply = ask(request().bearer_auth(token));
            if let Some(role) = needed.filter(|role| !grants.contains(role)) {
                reply.fails_with(403, &format!("lacks the role `{role}`"));
            } else {
                assert!(!matches!(reply.status, 401 | 403 | 500..), "{}", reply.text);
            }
        }
        let reply = ask(request().bearer_auth(tenant).body(wish.to_string()));
        let is_beyond = route.contains("{stack}") || route.starts_with("/v1/tokens");
        assert_eq!(reply.status == 403, is_beyond, "{}", reply.text);
        documented.insert([method, route, needed.unwrap_or("any").to_owned()]);
    }
    assert_eq!(documented, roles_in_the_manual());
}

#[test]
#[ignore = "needs NATS"]
fn a_revocation_holds_at_once_on_every_replica_and_for_good() {
    let mut gateway = Gateway::start(&scene(), &[]);
    let other = gateway.add_replica();
    let wish = json!({ "name": "ada", "roles": ["admin"], "days": 1 });
    let made = gateway.post("/v1/tokens", &wish);
    let token = made["secret"].as_str().unwrap();
    assert!(made["token"]["expires"].as_str() > made["token"]["created"].as_str());
    let listed = gateway.get("/v1/tokens");
    assert_eq!(listed["tokens"][1], made["token"]);
    assert!(!listed.to_string().contains(token));

    let revoke = |gateway: &Gateway, id: &serde_json::Value| {
        let path = format!("/v1/tokens/{}", id.as_str().unwrap());
        ask(gateway.request("DELETE", &path).bearer_auth(token)).is(204);
    };
    revoke(&gateway, &listed["tokens"][0]["id"]);
    gateway.restart(other);
    let me = || gateway.request_to(other, "GET", "/v1/me");
    ask(me().bearer_auth(&gateway.admin_token)).fails_with(401, "revoked");

    let login = ask(gateway.request("POST", "/v1/session").bearer_auth(token)).is(200);
    let (cookie, _) = login.header("set-cookie").split_once(';').unwrap();
    ask(me().bearer_auth(token)).is(200);
    ask(me().header("cookie", cookie)).is(200);
    revoke(&gateway, &made["token"]["id"]);
    ask(me().bearer_auth(token)).fails_with(401, "revoked");
    ask(me().header("cookie", cookie)).fails_with(401, "revoked");
}

#[test]
#[ignore = "needs NATS"]
fn a_reader_sees_what_happened_and_by_whom_but_no_sensitive_value() {
    let scene = scene();
    let gateway = Gateway::start(&scene, &[("UNDERPIN_LOG", "info,underpin_gateway=debug")]);
    let scene = scene.through(&gateway);
    scene.run("stack push -var password=hush-pushed").exits(0);
    let [reader, approver] =
        [("rex", "read"), ("ada", "approve")].map(|(name, role)| gateway.token(name, role));

    let first = propose(&gateway, 1, "hush-first");
    let request = gateway.request("POST", &format!("{WEB}/plans/{}/approve", first["id"]));
    ask(request
        .bearer_auth(&approver)
        .json(&json!({ "hash": "another" })))
    .is(409);
    let run = approve(&gateway, &first, &approver);
    assert_eq!(run["started_by"], "trigger scale (token setup)");
    assert_eq!(
        [&run["approved_by"], &run["plan"]],
        [&json!("token ada"), &first["id"]]
    );
    let second = propose(&gateway, 1, "hush-second");
    let hidden = json!("(sensitive value)");
    let output = &second["outputs"][0];
    assert_eq!([&output["before"], &output["after"]], [&hidden; 2]);

    let state = gateway.get(&format!("{WEB}/resources"));
    let resources = state["resources"].as_array().unwrap();
    let vm = resources.iter().find(|each| each["kind"] == "vm").unwrap();
    assert_eq!([&vm["name"], &vm["place"]], ["web-0", "pve1"]);
    assert_eq!(vm["memory_mb"], 1024);
    assert_eq!(state["outputs"]["password"], hidden);

    let signing_secret = scene.secret("scale");
    let secrets = [
        "hush",
        &signing_secret,
        &reader,
        &approver,
        &gateway.admin_token,
    ];
    let assert_clean = |text: &str| assert!(!secrets.iter().any(|it| text.contains(it)), "{text}");
    for (method, route, operation) in operations(&gateway) {
        if method == "GET"
            && operation["security"][0]["token"][0] == "read"
            && route != "/v1/tunnel"
        {
            for plan in [&first, &second] {
                let (plan, run) = (plan["id"].to_string(), run["id"].as_str().unwrap());
                let request = gateway.request("GET", &path_of(&route, "web", &plan, run));
                assert_clean(&ask(request.bearer_auth(&reader)).is(200).text);
            }
        }
    }
    ask(gateway.request("GET", &format!("/v1/me?token={reader}"))).is(401);
    assert!(gateway.log(0).contains("answered"));
    assert_clean(&gateway.log(0));

    let wish = json!({ "name": "tenant", "roles": ["read"], "stacks": ["other"] });
    let tenant = gateway.post("/v1/tokens", &wish);
    let stacks = |token| ask(gateway.request("GET", "/v1/stacks").bearer_auth(token)).json();
    assert_eq!(stacks(reader.as_str())["stacks"][0]["name"], "web");
    assert_eq!(
        stacks(tenant["secret"].as_str().unwrap())["stacks"],
        json!([])
    );
}
