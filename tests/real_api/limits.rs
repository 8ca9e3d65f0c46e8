//! Limits on sizes and rates, and bad input.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use super::{Reply, WEB, ask, scene};
use crate::support::Gateway;

/// The allowance comes back meanwhile, so how many pass depends on the machine.
fn until_limited(meanwhile: u16, request: impl Fn() -> Reply) -> (usize, Reply) {
    let mut replies = (0..5000).map(|passed| (passed, request()));
    let (passed, reply) = (replies.find(|(_, reply)| reply.status != meanwhile)).expect("no limit");
    assert!(reply.header("retry-after").parse::<u32>().unwrap() > 0);
    (passed, reply)
}

#[test]
#[ignore = "needs NATS"]
fn rates_are_limited_by_token_and_failures_by_address() {
    let settings = [
        ("UNDERPIN_GATEWAY_REQUESTS_PER_MINUTE", "10"),
        ("UNDERPIN_GATEWAY_BEHIND_PROXY", "true"),
    ];
    let gateway = Gateway::start_plain(&scene(), &settings);
    let [busy, calm] = ["busy", "calm"].map(|name| gateway.token(name, "read"));
    let me = |token: &str, from: &str| {
        let request = gateway.request("GET", "/v1/me").bearer_auth(token);
        ask(request.header("x-forwarded-for", from))
    };

    let (passed, reply) = until_limited(200, || me(&busy, "192.0.2.1"));
    reply.fails_with(429, "with this token");
    assert!(passed >= 10);
    me(&calm, "192.0.2.1").is(200);

    let claimed = || format!("198.51.100.{}, 192.0.2.1", rand::random::<u8>());
    let (passed, reply) = until_limited(401, || me("wrong", &claimed()));
    reply.fails_with(429, "from this address");
    assert!(passed >= 120);
    me(&calm, "192.0.2.1").is(200);
    me("wrong", "192.0.2.2").is(401);

    let unsigned = || ask(gateway.request("POST", &format!("{WEB}/triggers/scale")));
    until_limited(401, unsigned)
        .1
        .fails_with(429, "from this address");
}

#[test]
#[ignore = "needs NATS"]
fn bad_input_is_refused_with_its_cause() {
    let gateway = Gateway::start_plain(&scene(), &[]);
    let token = &gateway.admin_token;

    // Only the head is sent, so the refusal cannot have waited for the body.
    for (request, mebibytes) in [
        ("POST /v1/tokens", 1),
        ("POST /v1/stacks/web/triggers/scale", 2),
        ("PUT /v1/stacks/web/source", 16),
    ] {
        let mut socket = TcpStream::connect(gateway.url().trim_start_matches("http://")).unwrap();
        let length = (mebibytes << 20) + 1;
        let head = format!(
            "{request} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\
             Connection: close\r\nContent-Length: {length}\r\n\r\n"
        );
        socket.write_all(head.as_bytes()).unwrap();
        let mut reply = String::new();
        socket.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.1 413"), "{reply}");
        assert!(
            reply.contains(&format!("limit of {mebibytes} MiB")),
            "{reply}"
        );
    }

    let send = |method, path: &str, body: &str| {
        ask((gateway.request(method, path).bearer_auth(token)).body(body.to_owned()))
    };
    let wish = |wish: &str| send("POST", "/v1/tokens", wish);
    wish("\u{feff}{\"name\": \"saved\",\r\n\"roles\": [\"read\"]}\r\n").is(201);
    wish(r#"{"name": "a", "roles": ["read"], "stack": ["web"]}"#)
        .fails_with(422, "unknown field `stack`");
    wish(r#"{"name": "a", "roles": ["read"], "stacks": []}"#).fails_with(422, "`stacks` must name");
    wish(r#"{"name": "a", "roles": ["root"]}"#).fails_with(422, "unknown variant `root`");
    wish(r#"{"name": "a\nb", "roles": ["read"]}"#).fails_with(422, "cannot name a token");
    send("GET", "/v1/stacks/a%2Fb/plans", "").fails_with(422, "cannot name a stack");
    send("GET", &format!("{WEB}/plans/first"), "").fails_with(400, "first");
    send("GET", WEB, "").fails_with(404, "no stack `web`");
    let wrong_method = send("PATCH", WEB, "").fails_with(405, "method");
    assert!(wrong_method.header("allow").contains("GET"));

    // "trigger {"
    let push = json!({ "files": { "underpin.hcl": "dHJpZ2dlciB7", "main.tf": "" } });
    let refused = send("PUT", &format!("{WEB}/source"), &push.to_string()).is(422);
    let diagnostic = &refused.json()["error"]["diagnostics"][0];
    assert_eq!(
        [&diagnostic["file"], &diagnostic["line"]],
        [&json!("underpin.hcl"), &json!(1)]
    );
}

#[test]
#[ignore = "needs NATS"]
fn pem_files_saved_on_windows_serve_as_well() {
    let mut gateway = Gateway::start(&scene(), &[]);
    for name in ["server.pem", "server-key.pem"] {
        let file = gateway.authority().with_file_name(name);
        let text = fs::read_to_string(&file).unwrap().replace('\n', "\r\n");
        fs::remove_file(&file).unwrap();
        fs::write(file, format!("\u{feff}{text}")).unwrap();
    }
    gateway.restart(0);
    assert_eq!(gateway.get("/v1/me")["name"], "setup");
}
