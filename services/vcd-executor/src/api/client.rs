//! Requests within a session, which is opened and renewed as needed.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use itertools::Itertools;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::{Mutex, OnceCell, Semaphore};
use underpin_executor::http::{self, Method, Reply, RequestBuilder, header};
use underpin_executor::{Cells, Poll, Problem};
use url::Url;

use super::login::Login;
use super::{Credentials, Error, Result};
use crate::xml::Element;

/// The versions whose documents we know, the preferred one first.
const VERSIONS: [&str; 7] = ["37.1", "37.0", "37.2", "38.0", "38.1", "39.0", "36.0"];
const READS_AT_ONCE: usize = 8;
const READ_TRIES: usize = 3;
const PAGE_SIZE: usize = 128;
const LEGACY_TOKEN_LENGTH: usize = 32;

pub(crate) struct Client {
    login: Arc<Login>,
    version: OnceCell<&'static str>,
    token: Mutex<Option<String>>,
    reads: Semaphore,
}

impl Client {
    pub(crate) fn new(
        url: Url,
        org: &str,
        credentials: Credentials,
        insecure: bool,
    ) -> std::result::Result<Self, Problem> {
        let options = http::Options {
            insecure,
            ..http::Options::default()
        };
        Ok(Self {
            login: Arc::new(Login {
                http: http::Client::new(&url, options)?,
                url,
                org: org.to_owned(),
                credentials,
                cells: OnceLock::new(),
            }),
            version: OnceCell::new(),
            token: Mutex::default(),
            reads: Semaphore::new(READS_AT_ONCE),
        })
    }

    pub(crate) fn endpoint(&self) -> String {
        self.login.url.origin().ascii_serialization()
    }

    pub(crate) fn warning(&self) -> Option<Problem> {
        self.login.http.warning()
    }

    pub(crate) fn cells(&self) -> Result<&Cells> {
        let missing = || Problem::error("the state store cannot be reached from here");
        Ok(self.login.cells.get().ok_or_else(missing)?)
    }

    pub(crate) fn use_cells(&self, cells: &Cells) {
        self.login.cells.get_or_init(|| cells.clone());
    }

    /// Makes sure that there is a session.
    pub(crate) async fn log_in(&self) -> Result<()> {
        self.token(None).await.map(drop)
    }

    pub(crate) fn login_spends_token(&self) -> bool {
        matches!(self.login.credentials, Credentials::ServiceAccount(_))
    }

    /// The API version that both sides know. Asking needs no login.
    pub(crate) async fn version(&self) -> Result<&'static str> {
        let negotiate = || async {
            let request = self.login.request(Method::GET, "/api/versions");
            let offered = document(&self.login.http.send(request).await?)?;
            let is_offered = |version: &&str| {
                offered
                    .all("VersionInfo/Version")
                    .any(|it| it.text == *version)
            };
            VERSIONS.into_iter().find(is_offered).ok_or_else(|| {
                let problem = Problem::error("this Cloud Director's API version is not supported");
                Error::from(problem.hint("versions 10.3 to 10.6 are"))
            })
        };
        self.version.get_or_try_init(negotiate).await.copied()
    }

    async fn token(&self, expired: Option<&str>) -> Result<String> {
        let mut current = self.token.lock().await;
        if let Some(token) = current.as_deref().filter(|token| Some(*token) != expired) {
            return Ok(token.to_owned());
        }
        let token = self.login.token(self.version().await?, expired).await?;
        Ok(current.insert(token).clone())
    }

    async fn send_as(&self, token: &str, media: &str, request: RequestBuilder) -> Result<Reply> {
        let request = request.header(
            header::ACCEPT,
            format!("{media};version={}", self.version().await?),
        );
        let request = match self.login.credentials {
            Credentials::Session(_) if token.len() <= LEGACY_TOKEN_LENGTH => {
                request.header("x-vcloud-authorization", token)
            }
            _ => request.bearer_auth(token),
        };
        Ok(self.login.http.send(request).await?)
    }

    /// `path` is below `/api`, unless it starts with a slash. A request that an expired session
    /// made fail had no effect, and is sent again in a new one.
    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Element)>,
    ) -> Result<Reply> {
        const XML: &str = "application/*+xml";
        let media = if path.starts_with("/cloudapi/") {
            "application/json"
        } else {
            XML
        };
        let path = if path.starts_with('/') {
            path.to_owned()
        } else {
            format!("/api/{path}")
        };
        let mut token = self.token(None).await?;
        // Requests at once can use up a new session before this one gets its turn.
        let mut renewals = 0..READS_AT_ONCE;
        loop {
            let mut request = self.login.request(method.clone(), &path);
            if let Some((media, body)) = body {
                let media = format!("application/vnd.vmware.vcloud.{media}+xml");
                request = request
                    .header(header::CONTENT_TYPE, media)
                    .body(body.to_bytes());
            }
            let error = match self.send_as(&token, media, request).await {
                Err(error) if error.is_denial() && renewals.next().is_some() => error,
                answer => return answer,
            };
            let probe = self.login.request(Method::GET, "/api/org");
            match self.send_as(&token, XML, probe).await {
                Err(probed) if probed.is_denial() => token = self.token(Some(&token)).await?,
                Err(probed) => {
                    return Err(probed.explained("cannot tell whether the session has expired", ""));
                }
                Ok(_) => return Err(error),
            }
        }
    }

    async fn read(&self, path: &str) -> Result<Reply> {
        let _turn = self.reads.acquire().await;
        let poll = Poll::up_to(Duration::MAX);
        for _ in 1..READ_TRIES {
            match self.send(Method::GET, path, None).await {
                Err(error) if error.may_pass() => poll.pause().await,
                answer => return answer,
            };
        }
        self.send(Method::GET, path, None).await
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Element> {
        document(&self.read(path).await?)
    }

    /// Every value of one of the JSON API's lists.
    pub(crate) async fn list(&self, path: &str) -> Result<Vec<serde_json::Value>> {
        let mut values = Vec::new();
        for page in 1.. {
            let reply = self
                .read(&format!("{path}?page={page}&pageSize={PAGE_SIZE}"))
                .await?;
            let answer: serde_json::Value = reply.json().ok_or_else(unreadable)?;
            values.extend(
                answer["values"]
                    .as_array()
                    .ok_or_else(unreadable)?
                    .iter()
                    .cloned(),
            );
            if answer["pageCount"]
                .as_u64()
                .is_none_or(|pages| page >= pages)
            {
                break;
            }
        }
        Ok(values)
    }

    /// Every record of a type whose attributes equal these.
    pub(crate) async fn query(
        &self,
        record_type: &str,
        equal: &[(&str, &str)],
    ) -> Result<Vec<Element>> {
        let record_type = match record_type {
            tenant if !self.login.is_system() => tenant.to_owned(),
            "vm" => "adminVM".to_owned(),
            tenant => format!("admin{}{}", tenant[..1].to_uppercase(), &tenant[1..]),
        };
        let filter = equal
            .iter()
            .map(|(name, value)| format!("{name}=={}", literal(value)))
            .join(";");
        let mut records = Vec::new();
        for page in 1.. {
            let path = format!(
                "query?type={record_type}&format=records&page={page}&pageSize={PAGE_SIZE}&filter={filter}"
            );
            let answer = self.get(&path).await?;
            let total: usize = answer
                .attribute("total")
                .parse()
                .map_err(|_| unreadable())?;
            let before = records.len();
            records.extend(
                answer
                    .children
                    .into_iter()
                    .filter(|it| it.name.ends_with("Record")),
            );
            if records.len() >= total || records.len() == before {
                break;
            }
        }
        // In a filter, `*` is a wildcard and case does not matter.
        let names = equal.iter().filter(|(attribute, _)| *attribute == "name");
        records.retain(|record| {
            names
                .clone()
                .all(|(_, name)| record.attribute("name") == *name)
        });
        Ok(records)
    }
}

fn literal(value: &str) -> String {
    let mut escaped = String::new();
    for character in value.chars() {
        if "(),;\\".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    utf8_percent_encode(&escaped, NON_ALPHANUMERIC).to_string()
}

fn document(reply: &Reply) -> Result<Element> {
    Ok(Element::parse(&reply.body).ok_or_else(unreadable)?)
}

fn unreadable() -> Problem {
    Problem::error("the server's answer is not Cloud Director's").hint("check the provider's `url`")
}
