use serde_json::json;

use super::*;

const SECRET: &str = "It's a Secret to Everybody";
const PUSH: &str = r#"{"ref":"refs/heads/main","after":"9f3c","note":"a+b&c"}"#;

fn with<T>(headers: &[(&str, &str)], body: &str, then: impl FnOnce(&Request) -> T) -> T {
    let parse = |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
    then(&Request {
        headers: &headers.iter().map(parse).collect(),
        body: body.as_bytes(),
    })
}

fn signed(sender: Sender, headers: &[(&str, &str)], body: &str) -> bool {
    with(headers, body, |request| {
        sender.has_signed(request, SECRET, 0)
    })
}

fn read(sender: Sender, headers: &[(&str, &str)], body: &str) -> Option<Delivery> {
    with(headers, body, |request| sender.read(request).unwrap())
}

fn form(payload: &str) -> String {
    let encoded: String = url::form_urlencoded::byte_serialize(payload.as_bytes()).collect();
    format!("payload={encoded}")
}

#[test]
fn the_example_that_github_publishes_is_accepted() {
    let tag = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    let github =
        |value: &str, body| signed(Sender::GitHub, &[("x-hub-signature-256", value)], body);
    assert!(github(&format!("sha256={tag}"), "Hello, World!"));
    assert!(!github(&format!("sha256={tag}"), "Hello, World!\n"));
    for wrong in [tag, "sha256=", "sha256=7571", ""] {
        assert!(!github(wrong, "Hello, World!"), "{wrong}");
    }
    // Gitea uses the same code, but over the payload within a form.
    for body in ["Hello, World!", &form("Hello, World!")] {
        assert!(signed(Sender::Gitea, &[("x-gitea-signature", tag)], body));
    }
    assert!(!github(&format!("sha256={tag}"), &form("Hello, World!")));
}

#[test]
fn the_example_of_standard_webhooks_is_accepted_for_five_minutes() {
    let (secret, id) = (
        "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
        "msg_p5jXN8AQM9LWM0D4loKWxJek",
    );
    let (time, body) = (1_614_265_330, r#"{"test": 2432232314}"#);
    let tag = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";
    assert_eq!(sign(secret, id, time, body.as_bytes()), tag);
    for sender in [Sender::Http, Sender::GitLab] {
        let accepts = |id, now| {
            let headers = [
                ("webhook-id", id),
                ("webhook-timestamp", &*time.to_string()),
                ("webhook-signature", &*format!("v1,b2xk {tag}")),
            ];
            with(&headers, body, |request| {
                sender.has_signed(request, secret, now)
            })
        };
        assert!(accepts(id, time + 300));
        assert!(!accepts(id, time + 301) && !accepts(id, time - 301));
        assert!(!accepts("another", time));
    }
}

#[test]
fn each_sender_needs_its_own_proof() {
    for sender in Sender::ALL {
        assert!(!signed(sender, &[], PUSH));
        let by_token = signed(sender, &[("x-gitlab-token", SECRET)], PUSH);
        assert_eq!(by_token, sender == Sender::GitLab);
    }
    assert!(!signed(
        Sender::GitLab,
        &[("x-gitlab-token", &SECRET[1..])],
        PUSH
    ));
}

#[test]
fn a_copy_of_a_body_is_the_same_delivery_under_any_id() {
    let id = |delivery, body: &str| {
        let headers = [
            ("x-github-event", "push"),
            ("x-github-delivery", delivery),
            ("webhook-id", delivery),
        ];
        read(Sender::GitHub, &headers, body).unwrap().id
    };
    assert_eq!(id("1", PUSH), id("2", &form(PUSH)));
    assert_ne!(id("1", PUSH), id("1", &PUSH.replace("9f3c", "77aa")));
}

#[test]
fn only_a_push_that_moves_a_branch_counts() {
    let counts =
        |kind, body: &str| read(Sender::GitHub, &[("x-github-event", kind)], body).is_some();
    assert!(counts("push", PUSH));
    assert!(!counts("ping", PUSH));
    assert!(!counts("push", r#"{"zen":"Keep it logically awesome."}"#));
    assert!(!counts("push", &PUSH.replace("heads", "tags")));
    assert!(!counts("push", &PUSH.replace("9f3c", "0000")));
}

#[test]
fn a_record_that_a_run_is_creating_starts_nothing() {
    let counts = |before: &str, after: &str| {
        let body = json!({"data": {"description": after}, "snapshots": {"prechange": {"description": before}}});
        read(Sender::NetBox, &[], &body.to_string()).is_some()
    };
    assert!(counts("web", "db"));
    assert!(!counts("", "web [underpin:1f]") && !counts("web [underpin:1f]", "web"));
}
