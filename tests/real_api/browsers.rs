//! Sessions, and requests that other sites make a browser send.

use super::{ask, operations, path_of, scene};
use crate::support::{Gateway, Process, process};

#[test]
#[ignore = "needs NATS"]
fn a_session_serves_only_the_gateways_own_pages() {
    let gateway = Gateway::start(&scene(), &[]);
    let log_in = || gateway.request("POST", "/v1/session");
    let login = ask(log_in().bearer_auth(&gateway.admin_token)).is(200);
    let (cookie, flags) = login.header("set-cookie").split_once("; ").unwrap();
    assert!(cookie.starts_with("__Host-") && !cookie.contains(&gateway.admin_token));
    assert_eq!(
        flags,
        "Max-Age=43200; Path=/; HttpOnly; SameSite=Strict; Secure"
    );
    assert!(login.json()["session"].is_null());
    let with_cookie =
        |method: &str, path: &str| gateway.request(method, path).header("cookie", cookie);

    let own = gateway.url();
    let without_tls = own.replace("https:", "http:");
    let foreign = [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "https://elsewhere.example"),
        ("origin", &without_tls),
        ("origin", "null"),
    ];
    let every = operations(&gateway).into_iter();
    let every = every.map(|(method, route, _)| (method, path_of(&route, "web", "1", "r")));
    for (method, path) in every.chain([("OPTIONS".into(), "/v1/tokens".into())]) {
        for (name, value) in foreign {
            let reply = ask(with_cookie(&method, &path).header(name, value));
            let reply = reply.fails_with(403, "other sites");
            assert_eq!(reply.header("access-control-allow-origin"), "");
        }
    }
    let upgrade = |origin: &str| {
        let request = with_cookie("GET", "/v1/tunnel")
            .header("connection", "upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==");
        ask(request.header("origin", origin))
    };
    upgrade("https://elsewhere.example").fails_with(403, "other sites");
    ask(with_cookie("GET", "/v1/me").header("origin", &own)).is(200);
    ask(with_cookie("GET", "/v1/me").header("sec-fetch-site", "same-origin")).is(200);

    let linked = ask(gateway
        .request("GET", "/")
        .header("sec-fetch-site", "cross-site"))
    .is(200);
    let unknown = ask(gateway.request("GET", "/v1/nothing")).fails_with(404, "no such route");
    for reply in [&linked, &unknown, &login] {
        let policy = reply.header("content-security-policy");
        assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
        assert!(!policy.contains("unsafe"));
        assert_eq!(reply.header("x-content-type-options"), "nosniff");
    }
    assert_eq!(login.header("cache-control"), "no-store");

    ask(log_in().header("cookie", cookie)).fails_with(403, "prolong");
    ask(with_cookie("DELETE", "/v1/session")).is(204);
    ask(with_cookie("GET", "/v1/me")).is(401);
}

#[test]
#[ignore = "needs NATS"]
fn plain_http_is_for_loopback_alone() {
    let gateway = Gateway::start_plain(&scene(), &[]);
    let page_at = |host| ask(gateway.request("GET", "/").header("host", host));
    for host in ["localhost:8443", "127.0.0.1", "[::1]:80"] {
        page_at(host).is(200);
    }
    for host in [
        "rebound.example",
        "localhost.example",
        "127.0.0.1.example:80",
    ] {
        page_at(host).fails_with(403, "only as localhost");
    }

    let mut serve = process::underpin();
    serve
        .args(["serve", "gateway"])
        .envs(gateway.deployment.environment().to_vec());
    serve.env("UNDERPIN_GATEWAY_ADDRESS", "0.0.0.0:0");
    let serve = Process::spawn(&mut serve, gateway.deployment.folder());
    serve.finish().exits(1).says("in the clear");
}
