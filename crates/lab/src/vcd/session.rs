//! Logging in by password, API token or service account, and staying logged in.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use tokio::time::Instant;
use uuid::Uuid;

use super::VcdWorld;
use super::entity::Kind;
use super::error::{Error, Result};
use crate::simulator::{Request, Response, decode_form};

pub(super) const USER: &str = "underpin";
pub(super) const PASSWORD: &str = "underpin-lab";
pub(super) const LOGIN_PATH: &str = "/cloudapi/1.0.0/sessions";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Tenant,
    SystemAdministrator,
}

impl Role {
    /// The user's name and organization.
    pub(super) fn account(self, world: &VcdWorld) -> (&str, &str) {
        match self {
            Self::Tenant => (USER, &world.org),
            Self::SystemAdministrator => ("administrator", "System"),
        }
    }
}

struct Session {
    role: Role,
    opened: Instant,
    last_used: Instant,
    requests: u32,
    is_expired: bool,
}

pub(super) struct Sessions {
    by_token: BTreeMap<String, Session>,
    /// The one valid refresh token of each service account.
    service_accounts: Vec<String>,
}

pub(super) fn is_session_path(path: &str) -> bool {
    path.starts_with("/oauth/") || path.starts_with(LOGIN_PATH) || path == "/api/session"
}

impl Sessions {
    pub(super) fn new(world: &VcdWorld) -> Self {
        Self {
            by_token: BTreeMap::new(),
            service_accounts: world.service_accounts.clone(),
        }
    }

    pub(super) fn expire_all(&mut self) {
        for session in self.by_token.values_mut() {
            session.is_expired = true;
        }
    }

    pub(super) fn log_in(
        &mut self,
        world: &VcdWorld,
        request: &Request,
        role: Role,
    ) -> Result<Response> {
        let (user, org) = role.account(world);
        let is_accepted = basic_credentials(request).is_some_and(|(name, password)| {
            name.eq_ignore_ascii_case(&format!("{user}@{org}")) && password == PASSWORD
        });
        if !is_accepted {
            return Err(unauthorized());
        }
        let body = json!({
            "id": format!("urn:vcloud:session:{}", Uuid::new_v4()),
            "user": { "name": user },
            "org": { "name": org, "id": Kind::Org.fixed(org).urn() },
            "sessionIdleTimeoutMinutes": world.switches.session_idle_ms.map_or(30, |idle| idle.div_ceil(60_000)),
        });
        Ok(Response::json(200, &body)
            .with_header("x-vmware-vcloud-access-token", self.open(role))
            .with_header("x-vmware-vcloud-token-type", "Bearer"))
    }

    /// Trades a refresh token for an access token. The world's tokens belong to its organization.
    pub(super) fn refresh(&mut self, world: &VcdWorld, request: &Request, org: &str) -> Response {
        let form: BTreeMap<_, _> = decode_form(&request.body)
            .into_iter()
            .chain(request.query.clone())
            .collect();
        let refusal = |code: &str| {
            Response::json(
                400,
                &json!({ "error": code, "error_description": "Invalid refresh token" }),
            )
        };
        if form
            .get("grant_type")
            .is_none_or(|grant| grant != "refresh_token")
        {
            return refusal("unsupported_grant_type");
        }
        let Some(given) = form
            .get("refresh_token")
            .filter(|_| org.eq_ignore_ascii_case(&world.org))
        else {
            return refusal("invalid_grant");
        };
        let successor = match self
            .service_accounts
            .iter_mut()
            .find(|token| *token == given)
        {
            Some(token) => {
                *token = Uuid::new_v4().simple().to_string();
                Some(token.clone())
            }
            None if world.api_tokens.contains(given) => None,
            None => return refusal("invalid_grant"),
        };
        let body = json!({
            "access_token": self.open(Role::Tenant),
            "token_type": "Bearer",
            "expires_in": world.switches.token_expires_in,
            "refresh_token": successor,
        });
        Response::json(200, &body)
    }

    pub(super) fn log_out(&mut self, request: &Request) {
        if let Some(token) = bearer_token(request) {
            self.by_token.remove(token);
        }
    }

    pub(super) fn authenticate(&mut self, world: &VcdWorld, request: &Request) -> Result<Role> {
        let switches = &world.switches;
        let session = bearer_token(request).and_then(|token| self.by_token.get_mut(token));
        let session = session.ok_or_else(unauthorized)?;
        session.is_expired |= switches
            .session_requests_max
            .is_some_and(|limit| session.requests >= limit)
            || switches
                .session_idle_ms
                .is_some_and(|limit| session.last_used.elapsed() > Duration::from_millis(limit))
            || session.opened.elapsed().as_secs() >= switches.token_expires_in;
        match (session.is_expired, switches.expired_session_status) {
            (true, 403) => Err(Error::forbidden()),
            (true, _) => Err(unauthorized()),
            (false, _) => {
                session.requests += 1;
                session.last_used = Instant::now();
                Ok(session.role)
            }
        }
    }

    fn open(&mut self, role: Role) -> String {
        // Clients take a token of over 32 characters for a bearer token.
        let token = format!("{}.{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let now = Instant::now();
        let session = Session {
            role,
            opened: now,
            last_used: now,
            requests: 0,
            is_expired: false,
        };
        self.by_token.insert(token.clone(), session);
        token
    }
}

fn unauthorized() -> Error {
    Error::with_status(401, "Unauthorized")
}

fn authorization<'a>(request: &'a Request, wanted: &str) -> Option<&'a str> {
    let (scheme, credentials) = request.header("authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case(wanted).then_some(credentials)
}

fn bearer_token(request: &Request) -> Option<&str> {
    authorization(request, "bearer")
}

fn basic_credentials(request: &Request) -> Option<(String, String)> {
    let decoded =
        String::from_utf8(STANDARD.decode(authorization(request, "basic")?).ok()?).ok()?;
    let (name, password) = decoded.split_once(':')?;
    Some((name.to_owned(), password.to_owned()))
}
