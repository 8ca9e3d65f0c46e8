//! As much of Kubernetes' API as config maps need, with requests that can be made to hang or fail.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri, header::CONTENT_TYPE};
use axum::response::IntoResponse;
use prost::Message;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};

use crate::support::RUNTIME;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    HangBefore,
    HangAfter,
    /// With a message that repeats the client's token.
    Refuse,
    /// Serves it, and refuses this request next.
    ThenRefuse(&'static str),
}

#[derive(Default)]
pub(super) struct World {
    pub(super) maps: BTreeMap<String, Value>,
    /// Those that took effect, such as `POST first`.
    pub(super) writes: Vec<String>,
    /// For the next such request. It is gone once it has struck.
    pub(super) fault: Option<(&'static str, Fault)>,
}

pub(super) struct Server {
    pub(super) url: String,
    world: Arc<Mutex<World>>,
    task: JoinHandle<()>,
}

impl Server {
    pub(super) fn start() -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let world = Arc::default();
        let router = Router::new()
            .fallback(answer)
            .with_state(Arc::clone(&world));
        Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            task: RUNTIME.spawn(async { axum::serve(listener, router).await.unwrap() }),
            world,
        }
    }

    pub(super) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    /// Each map as `name=tier`.
    pub(super) fn contents(&self) -> Vec<String> {
        let entry = |(name, map): (&String, &Value)| {
            format!("{name}={}", map["data"]["tier"].as_str().unwrap())
        };
        self.world().maps.iter().map(entry).collect()
    }

    pub(super) fn take_writes(&self) -> Vec<String> {
        std::mem::take(&mut self.world().writes)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn answer(
    State(world): State<Arc<Mutex<World>>>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> impl IntoResponse {
    let body = match method {
        Method::POST => posted_map(&body),
        _ => serde_json::from_slice(&body).unwrap_or_default(),
    };
    let Some((status, reply)) = world.lock().unwrap().answer(&method, uri.path(), body) else {
        return std::future::pending().await;
    };
    (
        status,
        [(CONTENT_TYPE, "application/json")],
        reply.to_string(),
    )
}

impl World {
    fn answer(&mut self, method: &Method, path: &str, body: Value) -> Option<(StatusCode, Value)> {
        let metadata = &body["metadata"];
        let name = (path.strip_prefix(MAPS).and_then(|it| it.strip_prefix('/')))
            .or(metadata["generateName"]
                .as_str()
                .filter(|it| !it.is_empty()))
            .or(metadata["name"].as_str())
            .unwrap_or_default()
            .to_owned();
        let request = format!("{method} {name}");
        let fault = self.fault.take_if(|(aim, _)| *aim == request);
        match fault.map(|(_, fault)| fault) {
            None => Some(self.serve(method, name, body)),
            Some(Fault::Refuse) => Some(refusal(403, "Forbidden", "hush-hush may not do that")),
            Some(Fault::ThenRefuse(next)) => {
                self.fault = Some((next, Fault::Refuse));
                Some(self.serve(method, name, body))
            }
            Some(Fault::HangBefore) => None,
            Some(Fault::HangAfter) => {
                self.serve(method, name, body);
                None
            }
        }
    }

    fn serve(&mut self, method: &Method, mut name: String, mut body: Value) -> (StatusCode, Value) {
        let request = format!("{method} {name}");
        if body["metadata"]["name"] == "" {
            name += &self.maps.len().to_string();
        }
        let reply = match (method.as_str(), self.maps.get_mut(&name)) {
            ("POST", Some(_)) => {
                return refusal(
                    409,
                    "AlreadyExists",
                    &format!("configmaps {name:?} already exists"),
                );
            }
            ("POST", None) => {
                body["metadata"]["name"] = json!(name);
                self.maps.entry(name).or_insert(body).clone()
            }
            (_, None) => {
                return refusal(404, "NotFound", &format!("configmaps {name:?} not found"));
            }
            ("GET", Some(map)) => return (StatusCode::OK, map.clone()),
            ("PATCH", Some(map)) => {
                for change in body.as_array().unwrap() {
                    let place = map.pointer_mut(change["path"].as_str().unwrap());
                    *place.unwrap() = change["value"].clone();
                }
                map.clone()
            }
            ("DELETE", Some(_)) => self.maps.remove(&name).unwrap(),
            _ => return refusal(405, "MethodNotAllowed", &request),
        };
        self.writes.push(request);
        (StatusCode::OK, reply)
    }
}

fn refusal(code: u16, reason: &str, message: &str) -> (StatusCode, Value) {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": code, "reason": reason, "message": message,
    });
    (StatusCode::from_u16(code).unwrap(), status)
}

/// The client posts in Kubernetes' protobuf encoding, though it takes JSON for an answer.
fn posted_map(body: &[u8]) -> Value {
    #[derive(Message)]
    struct Envelope {
        #[prost(message, required, tag = "2")]
        map: ConfigMap,
    }
    #[derive(Message)]
    struct ConfigMap {
        #[prost(message, required, tag = "1")]
        metadata: Metadata,
        #[prost(btree_map = "string, string", tag = "2")]
        data: BTreeMap<String, String>,
    }
    #[derive(Message)]
    struct Metadata {
        #[prost(string, tag = "1")]
        name: String,
        #[prost(string, tag = "2")]
        prefix: String,
    }
    let envelope = Envelope::decode(body.strip_prefix(b"k8s\0").unwrap());
    let ConfigMap { metadata, data } = envelope.unwrap().map;
    json!({
        "metadata": {"name": metadata.name, "generateName": metadata.prefix, "namespace": "default"},
        "data": data,
    })
}
