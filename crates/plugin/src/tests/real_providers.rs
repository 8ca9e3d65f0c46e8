//! Against the released binaries in the mirror that `UNDERPIN_TEST_PROVIDERS` names.

use super::{assert_same, paths, value};
use crate::{Error, Provider, State, departures};
use std::path::{Path, PathBuf};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use underpin_values::Value;

fn binary(name: &str) -> PathBuf {
    let mirror = std::env::var("UNDERPIN_TEST_PROVIDERS").expect("UNDERPIN_TEST_PROVIDERS");
    let mut path = PathBuf::from(format!("{mirror}/registry.opentofu.org/hashicorp/{name}"));
    while path.is_dir() {
        path = path.read_dir().unwrap().next().unwrap().unwrap().path();
    }
    path
}

async fn started(name: &str) -> Provider {
    let environment = [("PATH", "/usr/bin:/bin")];
    (Provider::start(&binary(name), Path::new("/"), environment).await).unwrap()
}

async fn configured(name: &str) -> Provider {
    let provider = started(name).await;
    provider.configure(&value!({})).await.unwrap();
    provider
}

async fn created(provider: &Provider, kind: &str, config: &Value) -> State {
    provider.validate_resource(kind, config).await.unwrap();
    let planned = provider.plan(kind, None, config).await.unwrap().value;
    assert!(planned.replace.is_empty());
    let applied = (provider.apply(kind, None, &planned.state, config).await).unwrap();
    assert!(!applied.failed(), "{applied:?}");
    let state = applied.state.unwrap();
    assert_eq!(departures(&planned.state.value, &state.value), []);
    state
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_PROVIDERS"]
async fn a_key_is_created_stored_replaced_and_deleted() {
    let (tls, kind) = (configured("tls").await, "tls_private_key");
    assert_eq!(tls.protocol(), 5);
    let config = value!({"algorithm": "ECDSA"}).with("ecdsa_curve", value!("P256").marked());
    let state = created(&tls, kind, &config).await;
    assert!(state.value.get("ecdsa_curve").is_sensitive());
    assert!(state.value.get("private_key_pem").is_sensitive());
    assert!(!state.value.get("public_key_pem").is_sensitive());

    let schema = &tls.schemas().resources[kind];
    let json = schema.state_json(&state.value).unwrap();
    let upgraded = tls.upgrade(kind, schema.version(), &json).await.unwrap();
    assert_same(&upgraded.value, &state.value);
    let newer = tls.upgrade(kind, 99, &json).await.unwrap_err();
    assert!(newer.to_string().contains("a newer release"));
    assert_eq!(tls.read(kind, &state).await.unwrap().value.unwrap(), state);

    let same = tls.plan(kind, Some(&state), &config).await.unwrap().value;
    assert_eq!((&same.state, same.legacy), (&state, false));
    let edited = config.with("ecdsa_curve", Value::UNKNOWN);
    let other = tls.plan(kind, Some(&state), &edited).await.unwrap().value;
    assert_eq!(paths(&other.replace), ["ecdsa_curve"]);

    let deleted = tls.delete(kind, &state).await.unwrap();
    assert!(!deleted.failed() && deleted.state.is_none());

    let wrong = value!({"algorithm": "ROT13"});
    let Err(Error::Refused(errors)) = tls.validate_resource(kind, &wrong).await else {
        panic!("the algorithm was accepted");
    };
    assert_eq!(errors[0].path.to_string(), "algorithm");
    tls.stop().await;
    assert!(tls.has_exited());
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_PROVIDERS"]
async fn time_imports_updates_and_has_functions() {
    let (time, kind) = (configured("time").await, "time_offset");
    let imported = time.import("time_static", "2020-02-12T06:36:13Z").await;
    assert_eq!(
        imported.unwrap().value.unwrap().value.get("year"),
        &value!(2020)
    );

    let config = value!({"base_rfc3339": "2020-02-12T06:36:13Z", "offset_days": 1});
    let prior = created(&time, kind, &config).await;
    let config = config.with("offset_days", 3);
    let planned = time.plan(kind, Some(&prior), &config).await.unwrap().value;
    assert!(planned.replace.is_empty());
    let applied = time
        .apply(kind, Some(&prior), &planned.state, &config)
        .await;
    assert_eq!(
        applied.unwrap().state.unwrap().value.get("day"),
        &value!(15)
    );

    let parse = async |argument| time.call_function("rfc3339_parse", &[argument]).await;
    let parsed = parse(value!("2020-02-12T06:36:13Z").marked()).await;
    assert_eq!(parsed.unwrap().get("month"), &value!(2).marked());
    assert!(parse(Value::UNKNOWN).await.unwrap().is_unknown());
    let error = async |argument| parse(argument).await.unwrap_err().to_string();
    assert!(error(value!("hunter2")).await.contains("hunter2"));
    assert!(!error(value!("hunter2").marked()).await.contains("hunter2"));
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_PROVIDERS"]
async fn an_answer_may_exceed_the_usual_limit_of_grpc() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let body = "x".repeat(2 << 20);
    let response = format!("HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\n{body}");
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        let mut request = Vec::new();
        while !request.ends_with(b"\r\n\r\n") {
            request.push(socket.read_u8().await.unwrap());
        }
        socket.write_all(response.as_bytes()).await.unwrap();
    });
    let http = configured("http").await;
    let read = http.read_data("http", &value!({"url": url})).await.unwrap();
    assert!(read.value.get("response_body").as_str() == Some(&body));
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_PROVIDERS"]
async fn a_crash_in_a_call_shows_its_cause() {
    let external = configured("external").await;
    let run = async |script: &str| {
        let config = value!({"program": ["sh", "-c", script], "query": {"a": "b"}});
        external.read_data("external", &config).await
    };
    let echoed = run("cat").await.unwrap().value;
    assert_same(echoed.get("result"), &value!({"a": "b"}));
    let error = run("kill -s ABRT $PPID; sleep 600").await.unwrap_err();
    assert!(error.is_in_doubt() && external.has_exited());
    let text = error.to_string();
    assert!(text.contains("SIGABRT") && text.len() < 13_000, "{text}");
    assert_eq!(run("cat").await.unwrap_err(), error);
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_PROVIDERS"]
async fn a_provider_on_the_oldest_sdk_works() {
    let template = configured("template").await;
    let config = value!({"template": "${a}!", "vars": {"a": 1}});
    let read = template.read_data("template_file", &config).await.unwrap();
    assert_eq!(read.value.get("rendered"), &value!("1!"));
    template.stop().await;
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_PROVIDERS"]
async fn kubernetes_plans_with_legacy_types_and_passes_dynamic_values() {
    let kubernetes = started("kubernetes").await;
    assert_eq!(kubernetes.protocol(), 6);
    for (kind, schema) in &kubernetes.schemas().resources {
        let empty = schema.body().empty_value();
        assert_eq!(schema.typed(&empty), Ok(empty), "{kind}");
    }
    let config = value!({"metadata": [{"name": "web"}]});
    let old = kubernetes.validate_resource("kubernetes_namespace", &config);
    assert!(
        old.await.unwrap().warnings[0]
            .summary
            .contains("Deprecated")
    );
    let planned = kubernetes.plan("kubernetes_namespace_v1", None, &config);
    let planned = planned.await.unwrap().value;
    assert!(planned.legacy && !planned.state.private.is_empty());
    assert!(planned.state.value.get("id").is_unknown());

    let secret = config.with("data_wo", value!({"a": "b"}));
    let refused = kubernetes.validate_resource("kubernetes_secret_v1", &secret);
    let refused = refused.await.unwrap_err().to_string();
    assert!(refused.contains("`data_wo` is write-only"), "{refused}");

    let manifest = value!({"apiVersion": "v1", "kind": "X", "metadata": {"n": [1.5, true]}});
    let call = async |name, argument: &Value| {
        let arguments = std::slice::from_ref(argument);
        kubernetes.call_function(name, arguments).await.unwrap()
    };
    let yaml = call("manifest_encode", &manifest).await;
    assert_same(&call("manifest_decode", &yaml).await, &manifest);
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_PROVIDERS"]
async fn helm_has_nested_attributes() {
    let (helm, kind) = (started("helm").await, "helm_release");
    let schema = &helm.schemas().resources[kind];
    let ty = &schema.body().attributes["set_sensitive"].ty;
    let values = value!([{"name": "password", "value": "hunter2"}]).convert(ty);
    let config = value!({"name": "web", "chart": "web"}).with("set_sensitive", values.unwrap());
    helm.validate_resource(kind, &config).await.unwrap();
    let marked = schema.mark_sensitive(&config).sensitive_paths();
    assert_eq!(paths(&marked), ["set_sensitive[0].value"]);
}

#[tokio::test]
#[ignore = "needs UNDERPIN_TEST_PROVIDERS"]
async fn a_talkative_login_helper_is_not_left_blocked() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let kubernetes = started("kubernetes").await;
    let settings = value!({
        "host": format!("https://{}", listener.local_addr().unwrap()),
        "exec": [{
            "api_version": "client.authentication.k8s.io/v1beta1",
            "command": "sh",
            "args": ["-c", "seq 100000 >&2; exit 7"],
        }],
    });
    kubernetes.configure(&settings).await.unwrap();
    let config = value!({});
    let read = kubernetes.read_data("kubernetes_all_namespaces", &config);
    let error = read.await.unwrap_err().to_string();
    assert!(error.contains("exit code 7"), "{error}");
}
