//! A plain HTTP client that remembers what it created.

use std::sync::{Arc, Mutex};

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{Lab, World};

pub(super) const ADDRESSES: &str = "ipam/ip-addresses/";
pub(super) const PREFIXES: &str = "ipam/prefixes/";

const READ_ONLY_TOKEN: &str = "read-only";
const ADD_ONLY_TOKEN: &str = "add-only";

pub(super) async fn against_lab<F: Future<Output = ()> + Send + 'static>(case: fn(Api) -> F) {
    let world = json!({ "netbox": { "tokens": [
        { "token": READ_ONLY_TOKEN, "read_only": true },
        { "token": ADD_ONLY_TOKEN, "permissions": { "ipam.ipaddress": ["add"] } },
    ] } });
    let lab = Lab::start(World::from_json(&world.to_string()).unwrap())
        .await
        .unwrap();
    let (before, environment) = (lab.snapshot(), lab.environment());
    run(
        &environment["NETBOX_SERVER_URL"],
        &environment["NETBOX_API_TOKEN"],
        false,
        case,
    )
    .await;
    assert_eq!(
        lab.snapshot(),
        before,
        "the case would litter a real server"
    );
}

pub(super) async fn against_real<F: Future<Output = ()> + Send + 'static>(case: fn(Api) -> F) {
    let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("set {name}"));
    let url = variable("UNDERPIN_TEST_NETBOX_URL");
    run(&url, &variable("UNDERPIN_TEST_NETBOX_TOKEN"), true, case).await;
}

async fn run<F: Future<Output = ()> + Send + 'static>(
    url: &str,
    token: &str,
    is_real: bool,
    case: fn(Api) -> F,
) {
    let mut api = Api {
        // A fresh connection each time: the server may close an idle one just as it is reused.
        http: Client::builder()
            .no_proxy()
            .pool_max_idle_per_host(0)
            .build()
            .unwrap(),
        root: format!("{}/api/", url.trim_end_matches('/')),
        authorization: Some(format!("Bearer {token}")),
        is_real,
        created: Arc::default(),
        name: format!("contract-{}", Uuid::new_v4().simple()),
        vrf: Value::Null,
    };
    api.vrf = api.create("ipam/vrfs/", json!({ "name": api.name })).await["id"].clone();
    let outcome = tokio::spawn(case(api.clone())).await;
    api.clean_up().await;
    outcome.unwrap();
}

#[derive(Clone)]
pub(super) struct Api {
    http: Client,
    root: String,
    pub authorization: Option<String>,
    is_real: bool,
    created: Arc<Mutex<Vec<String>>>,
    /// Unique to this run of this case.
    pub name: String,
    /// The id of the case's own VRF.
    pub vrf: Value,
}

impl Api {
    /// `path` is below `/api/`, or a URL from a reply.
    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let path = path.strip_prefix(&self.root).unwrap_or(path);
        let request = self.http.request(method, format!("{}{path}", self.root));
        match &self.authorization {
            Some(value) => request.header("authorization", value),
            None => request,
        }
    }

    pub(super) async fn send(&self, request: RequestBuilder) -> Answer {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await.unwrap();
        let body = serde_json::from_str(&text).unwrap_or(Value::String(text));
        if status == 201 {
            let objects = body
                .as_array()
                .map_or(std::slice::from_ref(&body), Vec::as_slice);
            self.created
                .lock()
                .unwrap()
                .extend(objects.iter().map(url).map(str::to_owned));
        }
        Answer {
            status,
            headers,
            body,
        }
    }

    pub(super) async fn call(&self, method: Method, path: &str, body: Value) -> Answer {
        self.send(self.request(method, path).json(&body)).await
    }

    pub(super) async fn get(&self, path: &str) -> Answer {
        self.send(self.request(Method::GET, path)).await
    }

    pub(super) async fn post(&self, path: &str, body: Value) -> Answer {
        self.call(Method::POST, path, body).await
    }

    pub(super) async fn patch(&self, object: &Value, body: Value) -> Answer {
        self.call(Method::PATCH, url(object), body).await
    }

    pub(super) async fn reread(&self, object: &Value) -> Value {
        self.get(url(object)).await.expect(200)
    }

    /// The ids that a list holds.
    pub(super) async fn ids(&self, path: &str) -> Value {
        let page = self.get(path).await.expect(200);
        let results = page["results"].as_array().unwrap();
        results.iter().map(|object| object["id"].clone()).collect()
    }

    pub(super) async fn delete(&self, path: &str) -> Answer {
        self.send(self.request(Method::DELETE, path)).await
    }

    pub(super) async fn create(&self, path: &str, body: Value) -> Value {
        self.post(path, body).await.expect(201)
    }

    /// Creates an object that needs a name and a slug.
    pub(super) async fn named(&self, path: &str, suffix: &str) -> Value {
        let name = format!("{}{suffix}", self.name);
        self.create(path, json!({ "name": name, "slug": name }))
            .await
    }

    /// Puts an object, or each of a list, into the case's VRF.
    pub(super) fn in_vrf(&self, mut body: Value) -> Value {
        match &mut body {
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| item["vrf"] = self.vrf.clone()),
            object => object["vrf"] = self.vrf.clone(),
        }
        body
    }

    pub(super) async fn add(&self, path: &str, body: Value) -> Value {
        self.create(path, self.in_vrf(body)).await
    }

    pub(super) async fn prefix(&self, prefix: &str) -> Value {
        self.add(PREFIXES, json!({ "prefix": prefix })).await
    }

    /// What `query` finds in the case's VRF, by display name.
    pub(super) async fn find(&self, path: &str, query: &str) -> Vec<String> {
        let page = self
            .get(&format!("{path}?vrf_id={}&{query}", self.vrf))
            .await
            .expect(200);
        column(&page["results"], "display")
    }

    /// Clients with a read-only token, and with one that may only add addresses.
    pub(super) async fn restricted(&self) -> [Self; 2] {
        let with = |token: &str| Self {
            authorization: Some(format!("Token {token}")),
            ..self.clone()
        };
        if !self.is_real {
            return [with(READ_ONLY_TOKEN), with(ADD_ONLY_TOKEN)];
        }
        let reader = self
            .real_token(
                "reader",
                &["ipam.ipaddress", "ipam.prefix"],
                &["view", "add", "delete"],
                false,
            )
            .await;
        let adder = self
            .real_token("adder", &["ipam.ipaddress"], &["add"], true)
            .await;
        [with(&reader), with(&adder)]
    }

    async fn real_token(
        &self,
        role: &str,
        types: &[&str],
        actions: &[&str],
        writes: bool,
    ) -> String {
        let name = format!("{}-{role}", self.name);
        let user = json!({ "username": name, "password": format!("Aa1-{}", Uuid::new_v4()) });
        let user = &self.create("users/users/", user).await["id"];
        let permission =
            json!({ "name": name, "object_types": types, "actions": actions, "users": [user] });
        self.create("users/permissions/", permission).await;
        let token = self
            .create(
                "users/tokens/",
                json!({ "user": user, "write_enabled": writes }),
            )
            .await;
        format!(
            "nbt_{}.{}",
            token["key"].as_str().unwrap(),
            token["token"].as_str().unwrap()
        )
    }

    /// Deletes newest first, so that nothing is still referred to.
    async fn clean_up(&self) {
        let created = std::mem::take(&mut *self.created.lock().unwrap());
        for url in created.iter().rev() {
            let answer = self.delete(url).await;
            assert!(matches!(answer.status, 204 | 404), "{url}: {}", answer.body);
        }
    }
}

pub(super) struct Answer {
    pub status: u16,
    headers: HeaderMap,
    pub body: Value,
}

impl Answer {
    #[track_caller]
    pub(super) fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        self.body
    }

    #[track_caller]
    pub(super) fn is(self, status: u16, body: Value) {
        assert_eq!((self.status, self.body), (status, body));
    }

    #[track_caller]
    pub(super) fn says(self, status: u16, detail: &str) {
        self.is(status, json!({ "detail": detail }));
    }

    #[track_caller]
    pub(super) fn refuses(self, field: &str, message: &str) {
        self.is(400, json!({ field: [message] }));
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

#[track_caller]
pub(super) fn url(object: &Value) -> &str {
    object["url"].as_str().unwrap()
}

#[track_caller]
pub(super) fn column(objects: &Value, key: &str) -> Vec<String> {
    let text = |object: &Value| object[key].as_str().unwrap().to_owned();
    objects.as_array().unwrap().iter().map(text).collect()
}
