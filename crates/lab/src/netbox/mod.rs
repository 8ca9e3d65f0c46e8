//! A simulated NetBox 4.7: the REST API for addresses and virtual machines.
//!
//! `models` is a table of NetBox's objects, and the other modules interpret it.
//! Each request is one transaction and requests run one at a time, which stands in for
//! upstream's global allocation lock.

mod auth;
mod available;
mod call;
#[cfg(test)]
mod contract;
mod custom;
mod filter;
mod hosts;
mod input;
mod interfaces;
mod ipam;
mod machines;
mod models;
mod objects;
mod page;
mod ranges;
mod render;
mod reply;
mod schema;
mod services;
mod space;
mod store;
#[cfg(test)]
mod tests;
mod world;

use std::collections::BTreeMap;

use serde_json::json;
use uuid::Uuid;

use self::auth::Token;
use self::call::Call;
use self::models::{IP_RANGE, MODELS, PREFIX};
use self::reply::{Outcome, Refusal, Reply};
use self::schema::Model;
use self::store::{Link, Store};
pub use self::world::{NetboxSnapshot, NetboxWorld};
use crate::simulator::{Request, Response, Simulator, System};

const API_VERSION: &str = "4.7";
const VERSION: &str = "4.7.3";
const PYTHON_VERSION: &str = "3.12.0";
const NOT_FOUND_PAGE: &str = "<!DOCTYPE html>\n<html lang=\"en\"><title>Page Not Found | NetBox (simulated)</title>\
    <p>The requested page does not exist.</p></html>\n";

pub(crate) fn environment(url: &str) -> [(String, String); 2] {
    [
        ("NETBOX_SERVER_URL", url),
        ("NETBOX_API_TOKEN", auth::API_TOKEN),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()))
}

pub(crate) struct Netbox {
    store: Store,
    tokens: Vec<Token>,
}

impl Netbox {
    pub(crate) fn new(world: NetboxWorld) -> Self {
        let NetboxWorld { store, mut tokens } = world;
        tokens.push(Token::superuser());
        Self { store, tokens }
    }

    pub(crate) fn snapshot(&self) -> NetboxSnapshot {
        NetboxSnapshot::of(&self.store)
    }

    fn answer(&mut self, route: Route, request: &Request) -> Outcome {
        let mut query = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in request.query.iter().cloned() {
            query.entry(name).or_default().push(value);
        }
        let call = &Call {
            token: auth::authenticate(&self.tokens, request.header("authorization"))?,
            method: request.method.as_str(),
            origin: format!("http://{}", request.header("host").unwrap_or("localhost")),
            query,
            if_match: request.header("if-match"),
            content_type: request.header("content-type").unwrap_or_default(),
            bytes: &request.body,
        };
        self.store.transaction(|store| match route {
            Route::Status => status(call),
            Route::List(model) => objects::list(store, call, model),
            Route::One(model, id) => objects::one(store, call, model, id),
            Route::AvailableAddresses(parent) => available::addresses(store, call, parent),
            Route::AvailablePrefixes(id) => available::prefixes(store, call, id),
        })
    }
}

impl Simulator for Netbox {
    const SYSTEM: System = System::Netbox;

    fn handle(&mut self, request: &Request) -> Response {
        let Some(route) = Route::parse(&request.path) else {
            let page = Response {
                body: NOT_FOUND_PAGE.into(),
                ..Response::empty(404)
            };
            return page.with_header("content-type", "text/html; charset=utf-8");
        };
        let (Ok(reply) | Err(Refusal(reply))) = self.answer(route, request);
        let mut response = match &reply.body {
            Some(body) => Response::json(reply.status, body),
            None => Response::empty(reply.status),
        };
        response
            .headers
            .extend(reply.etag.map(|etag| ("etag", etag)));
        response
            .with_header("api-version", API_VERSION)
            .with_header("x-request-id", Uuid::new_v4())
    }
}

enum Route<'a> {
    Status,
    List(&'static Model),
    One(&'static Model, &'a str),
    AvailableAddresses(Link),
    AvailablePrefixes(i64),
}

impl<'a> Route<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let path = path.strip_prefix("/api/")?.strip_suffix('/')?;
        if path == "status" {
            return Some(Self::Status);
        }
        MODELS.iter().find_map(|&model| {
            let rest: Vec<_> = path.strip_prefix(model.endpoint)?.split('/').collect();
            match rest[..] {
                [""] => Some(Self::List(model)),
                ["", id] if !id.is_empty() => Some(Self::One(model, id)),
                ["", id, "available-ips"] if *model == PREFIX || *model == IP_RANGE => {
                    let id = id.parse().ok()?;
                    Some(Self::AvailableAddresses(Link { model, id }))
                }
                ["", id, "available-prefixes"] if *model == PREFIX => {
                    id.parse().ok().map(Self::AvailablePrefixes)
                }
                _ => None,
            }
        })
    }
}

fn status(call: &Call) -> Outcome {
    if !call.is_read() {
        return Err(Refusal::method_not_allowed(call.method));
    }
    let status = json!({
        "django-version": "6.1.2",
        "hostname": "simulated",
        "installed_apps": {},
        "netbox-version": VERSION,
        "netbox-full-version": VERSION,
        "plugins": {},
        "python-version": PYTHON_VERSION,
        "rq-workers-running": 0,
    });
    Ok(Reply::new(200, status))
}
