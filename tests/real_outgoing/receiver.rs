//! A server that takes webhooks, and answers each path as a test tells it to.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header::LOCATION};
use axum::{Router, response::IntoResponse};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{net::TcpListener, task::JoinHandle};

use crate::support::{Process, RUNTIME, setting, wait_until};

/// The scheme's own library is the judge.
const VERIFY: &str = "
import json, sys, standardwebhooks
request = json.loads(sys.argv[2])
standardwebhooks.Webhook(sys.argv[1]).verify(request['body'], request['headers'])";

pub(super) struct Receiver {
    pub(super) url: String,
    shared: Arc<Mutex<Shared>>,
    server: JoinHandle<std::io::Result<()>>,
}

#[derive(Default)]
struct Shared {
    /// `None` never answers. A path that is not here takes everything.
    answers: BTreeMap<String, Option<u16>>,
    requests: Vec<Request>,
}

#[derive(Clone)]
pub(super) struct Request {
    path: String,
    headers: BTreeMap<String, String>,
    body: String,
    answer: Option<u16>,
}

impl Request {
    fn json(&self) -> Value {
        let body: Value = serde_json::from_str(&self.body).unwrap();
        assert_eq!(body["id"], self.headers["webhook-id"]);
        body
    }
}

impl Receiver {
    pub(super) fn start() -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let shared = Arc::<Mutex<Shared>>::default();
        let routes = Router::new().fallback(receive).with_state(shared.clone());
        Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            server: RUNTIME.spawn(axum::serve(listener, routes).into_future()),
            shared,
        }
    }

    pub(super) fn answer(&self, path: &str, status: Option<u16>) {
        let answers = &mut self.shared.lock().unwrap().answers;
        answers.insert(path.to_owned(), status);
    }

    pub(super) fn requests(&self, path: &str) -> Vec<Request> {
        let mut requests = self.shared.lock().unwrap().requests.clone();
        requests.retain(|request| request.path == path);
        requests
    }

    /// The events that a path has taken, once there are so many. Repeats count once.
    #[track_caller]
    pub(super) fn taken(&self, path: &str, count: usize) -> Vec<Value> {
        let mut events = Vec::new();
        wait_until(&format!("{path} has taken {count} events"), || {
            events.clear();
            for request in self.requests(path) {
                if request.answer == Some(204) && !events.contains(&request.json()) {
                    events.push(request.json());
                }
            }
            events.len() >= count
        });
        events
    }

    /// Whether the last request to a path bears this secret's signature.
    pub(super) fn is_signed(&self, path: &str, secret: &str) -> bool {
        let last = self.requests(path).pop().unwrap();
        let request = json!({ "body": last.body, "headers": last.headers });
        let mut python = Command::new(setting("UNDERPIN_TEST_PYTHON"));
        python.args(["-c", VERIFY, secret, &request.to_string()]);
        let folder = TempDir::new().unwrap();
        let output = Process::spawn(&mut python, folder.path()).finish();
        let is_signed = output.code == Some(0);
        assert!(
            is_signed || output.contains("No matching signature"),
            "{output}"
        );
        is_signed
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn receive(
    State(shared): State<Arc<Mutex<Shared>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> impl IntoResponse {
    let answer = {
        let mut shared = shared.lock().unwrap();
        let answer = shared.answers.get(uri.path()).copied().unwrap_or(Some(204));
        let headers = (headers.iter())
            .map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned()));
        shared.requests.push(Request {
            path: uri.path().to_owned(),
            headers: headers.collect(),
            body,
            answer,
        });
        answer
    };
    match answer {
        Some(status) => (
            StatusCode::from_u16(status).unwrap(),
            [(LOCATION, "/elsewhere")],
        ),
        None => std::future::pending().await,
    }
}
