//! HTTP for `init`. A URL may hold a password or a signature, so errors show only its host.

use std::cell::OnceCell;
use std::error::Error;
use std::time::Duration;

use reqwest::{Client, StatusCode};
use tokio::runtime::Handle;
use underpin_language::RemoteSource;
use url::Url;

use crate::exit::{Context, Failure, Result};

const BODY_BYTES_MAX: usize = 128 << 20;
const SILENCE_MAX: Duration = Duration::from_secs(60);

pub(super) struct Web {
    runtime: Handle,
    /// Made when first needed: that takes the system's certificates, which git modules do not.
    client: OnceCell<reqwest::Result<Client>>,
}

pub(super) struct Page {
    /// After any redirects.
    pub(super) url: Url,
    pub(super) body: Vec<u8>,
    terraform_get: Option<String>,
}

impl Web {
    pub(super) fn new(runtime: Handle) -> Self {
        let client = OnceCell::new();
        Self { runtime, client }
    }

    pub(super) fn get(&self, url: &Url, token: Option<&str>) -> Result<Page> {
        self.find(url, token)?.ok_or_else(|| not_found(url))
    }

    /// `None` if the server says that there is no such page.
    pub(super) fn find(&self, url: &Url, token: Option<&str>) -> Result<Option<Page>> {
        self.request(url, token, BODY_BYTES_MAX)
    }

    pub(super) fn download(&self, url: &Url, bytes_max: usize) -> Result<Vec<u8>> {
        let page = self.request(url, None, bytes_max)?;
        Ok(page.ok_or_else(|| not_found(url))?.body)
    }

    fn request(&self, url: &Url, token: Option<&str>, bytes_max: usize) -> Result<Option<Page>> {
        let client = self.client.get_or_init(|| {
            let builder = Client::builder().connect_timeout(SILENCE_MAX);
            let name = concat!("underpin/", env!("CARGO_PKG_VERSION"));
            builder.read_timeout(SILENCE_MAX).user_agent(name).build()
        });
        let client = client.as_ref().context("cannot set up HTTPS")?;
        let mut request = client.get(url.clone());
        if let Some(token) = token.filter(|_| url.scheme() == "https") {
            request = request.bearer_auth(token);
        }
        let host = url.host_str().unwrap_or_default();
        let broken = |error: reqwest::Error| {
            let error = error.without_url();
            let causes = std::iter::successors(Some(&error as &dyn Error), |it| (*it).source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            Failure::new(format!("cannot reach {host}: {cause}"))
        };
        self.runtime.block_on(async {
            let mut response = request.send().await.map_err(broken)?;
            if response.status() == StatusCode::NOT_FOUND {
                return Ok(None);
            }
            check_status(host, response.status())?;
            let header = response.headers().get("x-terraform-get");
            let mut page = Page {
                url: response.url().clone(),
                body: Vec::new(),
                terraform_get: header.map(|it| String::from_utf8_lossy(it.as_bytes()).into()),
            };
            while let Some(chunk) = response.chunk().await.map_err(broken)? {
                if page.body.len() + chunk.len() > bytes_max {
                    let limit = bytes_max >> 20;
                    let refusal = format!("the download is larger than the limit of {limit} MiB");
                    return Err(Failure::new(refusal));
                }
                page.body.extend(chunk);
            }
            Ok(Some(page))
        })
    }
}

fn not_found(url: &Url) -> Failure {
    let (host, status) = (url.host_str().unwrap_or_default(), StatusCode::NOT_FOUND);
    Failure::new(format!("{host} answered {status}")).hint("check the spelling of `source`")
}

fn check_status(host: &str, status: StatusCode) -> Result<()> {
    let refusal = Failure::new(format!("{host} answered {status}"));
    match status {
        _ if status.is_success() => Ok(()),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            let variable = host.replace('.', "_").replace('-', "__");
            let hint = format!("if it is a registry, set TF_TOKEN_{variable} to a valid token");
            Err(refusal.hint(hint))
        }
        _ => Err(refusal),
    }
}

impl Page {
    /// Null if it is something else.
    pub(super) fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Where the server says that the files are: in a header, or as OpenTofu's registry does.
    pub(super) fn referral(&self) -> Result<Option<RemoteSource>> {
        let in_body = || Some(self.json()["location"].as_str()?.to_owned());
        let Some(mut address) = self.terraform_get.clone().or_else(in_body) else {
            return Ok(None);
        };
        let invalid = "the server names an address that cannot be used";
        if ["/", "./", "../"].iter().any(|it| address.starts_with(it)) {
            address = self.url.join(&address).context(invalid)?.into();
        }
        address.parse().map(Some).context(invalid)
    }
}
