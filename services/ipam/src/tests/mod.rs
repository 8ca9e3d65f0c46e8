//! The tests in `stories` and `inventory` run against the lab and against a real NetBox. `faults` needs the lab.

macro_rules! on_both {
    ($($story:ident,)*) => {
        mod in_the_lab {$(
            #[tokio::test]
            async fn $story() {
                let (_lab, site) = super::lab().await;
                super::$story(&site).await;
            }
        )*}

        mod real_netbox {$(
            #[tokio::test]
            #[ignore = "needs a real NetBox"]
            async fn $story() {
                super::on_real_netbox(super::$story).await;
            }
        )*}
    };
}

mod estate;
mod faults;
mod inventory;
mod stories;

use futures::FutureExt;
use serde_json::{Value as Json, json};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Mutex;
use std::time::Duration;
use underpin_executor::http::{self, Method};
use underpin_executor::testing::{Harness, Step};
use underpin_executor::{Action, Comparison, Object, Operation};
use underpin_lab::{Lab, World};
use url::Url;

const ALLOCATED: &str = "netbox_available_ip_address.this";
const EXPLICIT: &str = "netbox_ip_address.this";
const CARVED: &str = "netbox_available_prefix.this";
const PREFIX: &str = "netbox_prefix.this";

/// A VRF and a tag of one test's own, and a way to NetBox that bypasses the executor.
struct Site {
    kit: Harness,
    environment: BTreeMap<String, String>,
    client: http::Client,
    vrf: u64,
    tag: String,
    /// Further tables to clean up, last first, each with the filter that finds this test's objects.
    litter: Mutex<Vec<(String, String)>>,
}

async fn lab() -> (Lab, Site) {
    let world = json!({"netbox": {"tokens": [
        {"token": "blind", "permissions": {"ipam.prefix": ["view"]}},
    ]}});
    let lab = Lab::start(World::from_json(&world.to_string()).unwrap())
        .await
        .unwrap();
    let site = Site::new(lab.environment()).await;
    (lab, site)
}

async fn on_real_netbox(story: impl AsyncFnOnce(&Site)) {
    let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
    let site = Site::new(BTreeMap::from([
        (
            "NETBOX_SERVER_URL".into(),
            variable("UNDERPIN_TEST_NETBOX_URL"),
        ),
        (
            "NETBOX_API_TOKEN".into(),
            variable("UNDERPIN_TEST_NETBOX_TOKEN"),
        ),
    ]))
    .await;
    let verdict = AssertUnwindSafe(story(&site)).catch_unwind().await;
    site.clean_up().await;
    verdict.unwrap_or_else(|panic| resume_unwind(panic));
}

impl Site {
    async fn new(environment: BTreeMap<String, String>) -> Self {
        let options = http::Options {
            headers: vec![(
                "Authorization".into(),
                format!("Token {}", environment["NETBOX_API_TOKEN"]),
            )],
            timeout: Duration::from_secs(300),
            ..Default::default()
        };
        let slug = format!("ipam-{}", uuid::Uuid::new_v4().simple());
        let mut site = Self {
            kit: Harness::new(crate::executor(), "netbox", json!({}), environment.clone()),
            client: http::Client::new(&environment["NETBOX_SERVER_URL"].parse().unwrap(), options)
                .unwrap(),
            environment,
            vrf: 0,
            litter: Mutex::default(),
            tag: format!("R&D {slug}"),
        };
        site.vrf = site.add("ipam/vrfs/", json!({"name": slug})).await;
        site.add("extras/tags/", json!({"name": site.tag, "slug": slug}))
            .await;
        site
    }

    fn kit_with(&self, settings: Json) -> Harness {
        Harness::new(
            crate::executor(),
            "netbox",
            settings,
            self.environment.clone(),
        )
    }

    async fn call(&self, method: Method, path: &str, body: Json) -> Json {
        let url = Url::parse(&format!(
            "{}/api/{path}",
            self.environment["NETBOX_SERVER_URL"]
        ))
        .unwrap();
        let request = self.client.request(method, url);
        let request = if body.is_null() {
            request
        } else {
            request.json(&body)
        };
        self.client
            .send(request)
            .await
            .unwrap()
            .json()
            .unwrap_or_default()
    }

    async fn add(&self, path: &str, body: Json) -> u64 {
        self.call(Method::POST, path, body).await["id"]
            .as_u64()
            .unwrap()
    }

    async fn prefix(&self, prefix: &str) -> u64 {
        self.add("ipam/prefixes/", json!({"prefix": prefix, "vrf": self.vrf}))
            .await
    }

    async fn all(&self, table: &str) -> Vec<Json> {
        self.list(&format!("ipam/{table}"), &format!("vrf_id={}", self.vrf))
            .await
    }

    async fn list(&self, table: &str, filter: &str) -> Vec<Json> {
        let path = format!("{table}/?{filter}&ordering=id&limit=1000");
        self.call(Method::GET, &path, Json::Null).await["results"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// Every address and prefix, each with its description.
    async fn contents(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (table, key) in [("prefixes", "prefix"), ("ip-addresses", "address")] {
            for object in self.all(table).await {
                let text = |name| object[name].as_str().unwrap();
                lines.push(
                    format!("{} {}", text(key), text("description"))
                        .trim()
                        .to_owned(),
                );
            }
        }
        lines
    }

    async fn clean_up(&self) {
        let mut litter = self.litter.lock().unwrap().clone();
        for table in ["ipam/ip-ranges", "ipam/prefixes", "ipam/ip-addresses"] {
            litter.push((table.into(), format!("vrf_id={}", self.vrf)));
        }
        for (table, filter) in litter.iter().rev() {
            let ids: Vec<_> = self
                .list(table, filter)
                .await
                .iter()
                .map(|object| json!({"id": object["id"]}))
                .collect();
            if !ids.is_empty() {
                self.call(Method::DELETE, &format!("{table}/"), ids.into())
                    .await;
            }
        }
        let slug = self.tag.trim_start_matches("R&D ");
        let tags = self
            .call(
                Method::GET,
                &format!("extras/tags/?slug={slug}"),
                Json::Null,
            )
            .await;
        assert_eq!(tags["count"], 1);
        self.call(
            Method::DELETE,
            &format!("extras/tags/{}/", tags["results"][0]["id"]),
            Json::Null,
        )
        .await;
        self.call(
            Method::DELETE,
            &format!("ipam/vrfs/{}/", self.vrf),
            Json::Null,
        )
        .await;
    }

    async fn plan(&self, address: &str, stored: Option<&Object>, body: Json) -> Comparison {
        self.kit
            .plan(&self.kit.subject(address, stored, Some(body)))
            .await
    }

    /// Applies a body, and checks that it did what it planned and then plans nothing.
    async fn apply(&self, address: &str, stored: Option<&Object>, body: Json) -> Object {
        let subject = self.kit.subject(address, stored, Some(body.clone()));
        let planned = self.kit.plan(&subject).await.planned;
        let object = self.kit.apply(&subject).await.unwrap().unwrap();
        for (name, value) in planned
            .entries()
            .iter()
            .filter(|(_, value)| value.is_wholly_known())
            // Other tests' custom fields come and go, with their defaults.
            .filter(|(name, _)| *name != "custom_fields" || body.get(name).is_some())
        {
            assert_eq!(object.attributes.get(name), value, "{name}");
        }
        let again = self.plan(address, Some(&object), body).await;
        assert_eq!(
            (again.action, &again.problems[..]),
            (Action::None, &[][..]),
            "{:?}",
            again.differences
        );
        let own = |object: &Object| {
            let mut object = object.clone();
            object.attributes = object.attributes.without("custom_fields");
            object
        };
        assert_eq!(again.live.as_ref().map(own), Some(own(&object)));
        object
    }

    async fn step(
        &self,
        operation: Operation,
        address: &str,
        stored: Option<&Object>,
        body: Option<Json>,
    ) -> Step {
        let subject = self.kit.subject(address, stored, body);
        Step::new(operation, &subject, &self.kit.plan(&subject).await)
    }
}

fn text<'a>(object: &'a Object, attribute: &str) -> &'a str {
    object.attributes.get(attribute).as_str().unwrap()
}

fn changes(comparison: &Comparison) -> Vec<String> {
    let lines = comparison.differences.iter().map(|difference| {
        let drift = if difference.drift { " (drift)" } else { "" };
        format!(
            "{}: {} -> {}{drift}",
            difference.argument, difference.before, difference.after
        )
    });
    lines.collect()
}
