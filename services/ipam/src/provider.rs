//! The provider block, and the NetBox that it leads to.

use crate::api::Api;
use crate::catalog::{self, LOOKUPS};
use crate::record::Tags;
use crate::{change, checkup, compare, create, devices, lookup};
use futures::{StreamExt, stream};
use std::{sync::Arc, time::Duration};
use underpin_executor::{
    Comparison, Dialect, Executor, Job, Login, Object, Operation, Outcome, Problem, Query, Session,
    Settings, Subject, Target, Tombstone, async_trait, http,
};
use underpin_values::{Schema, Type, Value};
use url::Url;

const PARALLEL_LOOKUPS: usize = 4;

pub(crate) struct Ipam;

pub(crate) struct Netbox {
    pub(crate) api: Api,
    pub(crate) default_tags: Tags,
}

#[async_trait]
impl Executor for Ipam {
    fn name(&self) -> &'static str {
        "ipam"
    }

    fn dialects(&self) -> Vec<Dialect> {
        let settings = Schema::new()
            .optional("server_url", Type::String)
            .optional("api_token", Type::String)
            .sensitive("api_token")
            .optional("allow_insecure_https", Type::Bool)
            .optional("ca_cert_file", Type::String)
            .optional("headers", Type::map(Type::String))
            .sensitive("headers")
            .optional("request_timeout", Type::Number)
            .optional("skip_version_check", Type::Bool)
            .optional("strip_trailing_slashes_from_url", Type::Bool);
        let mut dialect = Dialect::new("netbox")
            .source("e-breuninger/netbox")
            .file_setting("ca_cert_file")
            .login(Login {
                endpoint: "server_url",
                secrets: &["api_token"],
                account: &[],
                preferences: &[
                    "default_tags",
                    "request_timeout",
                    "skip_version_check",
                    "strip_trailing_slashes_from_url",
                ],
            });
        for name in settings.attributes.keys() {
            dialect = dialect.variable(name, &format!("NETBOX_{}", name.to_uppercase()));
        }
        dialect = dialect.settings(settings.optional("default_tags", Type::set(Type::String)));
        for resource in catalog::resources() {
            dialect = dialect.resource(resource.name, resource.schema());
        }
        for lookup in LOOKUPS {
            dialect = dialect.data_source(lookup.name, lookup.schema());
        }
        vec![dialect.data_source(devices::NAME, devices::schema())]
    }

    async fn connect(&self, settings: &Settings) -> Result<Arc<dyn Target>, Problem> {
        let server = server_url(settings.require("server_url")?)?;
        let token = settings.require("api_token")?.trim();
        let keyword = if token.starts_with("nbt_") {
            "Bearer"
        } else {
            "Token"
        };
        let mut headers = vec![
            ("Accept".to_owned(), "application/json".to_owned()),
            ("Authorization".to_owned(), format!("{keyword} {token}")),
        ];
        let extra = settings.get("headers").entries().iter();
        headers.extend(
            extra.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))),
        );
        let options = http::Options {
            insecure: settings.get("allow_insecure_https").as_bool() == Some(true),
            ca_certificates: settings.file("ca_cert_file"),
            headers,
            ..http::Options::default()
        };
        let client = http::Client::new(&server, options)?;
        Ok(Arc::new(Netbox {
            api: Api::new(
                client,
                server,
                request_timeout(settings.get("request_timeout"))?,
            ),
            default_tags: crate::field::tags(settings.get("default_tags")),
        }))
    }

    fn plan_unconnected(&self, _: &str, subject: &Subject) -> Comparison {
        compare::unconnected(subject).unwrap_or_else(Comparison::refused)
    }
}

fn server_url(text: &str) -> Result<Url, Problem> {
    let refuse = |why: &str| {
        Problem::error(format!("the provider's `server_url` {why}"))
            .hint("write it as https://netbox.example.com")
    };
    // As in the provider, a bare host means HTTPS.
    let scheme = if text.contains("://") { "" } else { "https://" };
    let mut url =
        Url::parse(&format!("{scheme}{}", text.trim())).map_err(|_| refuse("is not a URL"))?;
    let path = url.path().trim_end_matches('/').to_owned();
    if !matches!(url.scheme(), "http" | "https") {
        return Err(refuse("is neither HTTP nor HTTPS"));
    }
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query().is_some()
        || url.fragment().is_some()
    {
        return Err(refuse("may hold only a host, a port and a path"));
    }
    if path.ends_with("/api") {
        return Err(refuse("must not end in `/api`"));
    }
    url.set_path(&path);
    Ok(url)
}

fn request_timeout(setting: &Value) -> Result<Option<Duration>, Problem> {
    match setting.as_u64() {
        _ if setting.is_null() => Ok(None),
        Some(0) => Ok(None),
        Some(seconds @ ..=86_400) => Ok(Some(Duration::from_secs(seconds))),
        _ => Err(Problem::error(
            "the provider's `request_timeout` must be a whole number of seconds, at most 86400",
        )),
    }
}

#[async_trait]
impl Target for Netbox {
    fn endpoint(&self) -> String {
        self.api.endpoint().to_owned()
    }

    fn warnings(&self) -> Vec<Problem> {
        self.api.warning().into_iter().collect()
    }

    async fn check(&self, types: Option<&[String]>) -> Result<Vec<Problem>, Problem> {
        checkup::check(&self.api, types).await
    }

    async fn compare(
        &self,
        session: &Session,
        subjects: &[Subject],
    ) -> Result<Vec<Comparison>, Problem> {
        compare::all(self, session, subjects).await
    }

    async fn read_data(&self, session: &Session, queries: &[Query]) -> Vec<Result<Value, Problem>> {
        let reads: Vec<_> = queries
            .iter()
            .map(|query| lookup::read(&self.api, session, query))
            .collect();
        stream::iter(reads)
            .buffered(PARALLEL_LOOKUPS)
            .collect()
            .await
    }

    async fn import(&self, type_name: &str, id: &str, config: &Value) -> Result<Object, Problem> {
        compare::import(self, catalog::resource(type_name)?, id, config).await
    }

    async fn run(&self, job: &Job) -> Vec<Outcome> {
        let outcomes = async {
            // The type is part of every batch key.
            let type_name = job.tasks.first().map_or("", |task| &task.type_name);
            if job.tasks.iter().any(|task| task.type_name != type_name) {
                return Err(Problem::error("a job mixes several NetBox types").into());
            }
            let batch = change::Batch {
                netbox: self,
                job,
                resource: catalog::resource(type_name)?,
            };
            match (job.operation, job.undo) {
                (_, false) if batch.resource.is_primary_ip() => batch.set_primary().await,
                (_, true) if batch.resource.is_primary_ip() => batch.restore_primary().await,
                (Operation::Park, false) => batch.park().await,
                (Operation::Create, false) => batch.create().await,
                (Operation::Create, true) => batch.undo_create().await,
                (Operation::Update, false) => batch.update().await,
                (Operation::Update | Operation::Park, true) => batch.undo_update().await,
                (Operation::Delete, false) => batch.delete().await,
                (Operation::Delete, true) => batch.undo_delete().await,
                (other, _) => Err(Problem::error(format!("NetBox has no {other:?} step")).into()),
            }
        };
        outcomes
            .await
            .unwrap_or_else(|failure| vec![Err(failure); job.tasks.len()])
    }

    async fn sweep(&self, tombstone: &Tombstone) -> Result<Vec<String>, Problem> {
        Ok(create::sweep(&self.api, tombstone).await?)
    }
}
