//! A running provider, and the calls that concern no stored object.

use crate::changes::unknowns_as_null;
use crate::messages::{
    Catalogue, Configure, Found, ProviderValidated, TypedBody, ValidateProvider, Verdict,
};
use crate::rpc::{Connection, Method};
use crate::{Answer, Diagnostic, Error, Reply, Schemas, TypeSchema};
use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;
use tokio::process::Command;
use tokio::time::timeout;
use underpin_values::Value;

/// For the greeting, and again for the schemas.
const START_PATIENCE: Duration = Duration::from_secs(60);
/// Providers put this in their requests, and some refuse to work for an old one.
const TERRAFORM_VERSION: &str = "1.11.0";

/// Calls may run side by side. One that is dropped is cancelled in the provider too.
pub struct Provider {
    pub(crate) connection: Connection,
    pub(crate) schemas: Schemas,
    pub(crate) plans_deletes: bool,
}

impl Provider {
    /// Runs `binary` in `folder`, with no other variables than `environment` and the protocol's.
    pub async fn start(
        binary: &Path,
        folder: &Path,
        environment: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Result<Self, Error> {
        let mut command = Command::new(binary);
        command.current_dir(folder).env_clear().envs(environment);
        let connection = Connection::open(command, START_PATIENCE).await?;
        let catalogue = timeout(START_PATIENCE, connection.call(Method::Schemas, ())).await;
        let mut catalogue: Catalogue = catalogue.map_err(|_| {
            let seconds = START_PATIENCE.as_secs();
            Error::Start(format!("it did not send its schemas within {seconds} s"))
        })??;
        Reply::unless_refused(std::mem::take(&mut catalogue.diagnostics))?;
        Ok(Self {
            plans_deletes: (catalogue.abilities.take()).is_some_and(|it| it.plans_deletes),
            schemas: Schemas::new(catalogue, connection.protocol)?,
            connection,
        })
    }

    pub fn schemas(&self) -> &Schemas {
        &self.schemas
    }

    /// 5 or 6.
    pub fn protocol(&self) -> u8 {
        self.connection.protocol as u8
    }

    pub fn has_exited(&self) -> bool {
        self.connection.process.has_exited()
    }

    pub async fn validate_provider(&self, config: &Value) -> Answer<()> {
        let schema = &self.schemas.provider;
        let config = schema.encode(&schema.typed(config)?)?;
        let request = ValidateProvider { config };
        let reply: ProviderValidated =
            (self.connection.call(Method::ValidateProvider, request)).await?;
        Reply::unless_refused(reply.diagnostics)
    }

    /// Validates `config` and takes it on. Only validation and functions work before that.
    pub async fn configure(&self, config: &Value) -> Answer<()> {
        let validated = self.validate_provider(config).await?;
        let schema = &self.schemas.provider;
        let request = Configure {
            terraform_version: TERRAFORM_VERSION.to_owned(),
            config: schema.encode(&schema.typed(config)?)?,
        };
        let reply: Verdict = self.connection.call(Method::Configure, request).await?;
        Ok(Reply::unless_refused(reply.diagnostics)?.after(validated))
    }

    pub async fn validate_resource(&self, kind: &str, config: &Value) -> Answer<()> {
        let schema = self.schemas.resource(kind)?;
        refuse_write_only(schema, config)?;
        let request = typed_body(kind, schema, config)?;
        let reply: Verdict = (self.connection.call(Method::ValidateResource, request)).await?;
        Reply::unless_refused(reply.diagnostics)
    }

    pub async fn validate_data(&self, kind: &str, config: &Value) -> Answer<()> {
        let request = typed_body(kind, self.schemas.data_source(kind)?, config)?;
        let reply: Verdict = self.connection.call(Method::ValidateData, request).await?;
        Reply::unless_refused(reply.diagnostics)
    }

    pub async fn read_data(&self, kind: &str, config: &Value) -> Answer<Value> {
        let schema = self.schemas.data_source(kind)?;
        let request = typed_body(kind, schema, config)?;
        let found: Found = self.connection.call(Method::ReadData, request).await?;
        let reply = Reply::unless_refused(found.diagnostics)?;
        let value = unknowns_as_null(&schema.decode(found.value)?);
        if value.is_null() {
            return Err(Error::Broken(format!("it read nothing for `{kind}`")));
        }
        Ok(reply.with(schema.marked_like(&value, config)))
    }

    /// Asks the calls in flight to end early. A provider may refuse all work from then on.
    pub async fn interrupt(&self) {
        // Whatever goes wrong here, those calls report.
        let _: Result<(), _> = self.connection.call(Method::Interrupt, ()).await;
    }

    /// Lets the process clean up and exit, and kills it if it does not.
    pub async fn stop(&self) {
        self.connection.close().await;
    }
}

fn typed_body(kind: &str, schema: &TypeSchema, config: &Value) -> Result<TypedBody, Error> {
    Ok(TypedBody {
        kind: kind.to_owned(),
        config: schema.encode(&schema.typed(config)?)?,
    })
}

/// The provider would refuse them too, but with the advice to upgrade Terraform.
fn refuse_write_only(schema: &TypeSchema, config: &Value) -> Result<(), Error> {
    let paths = schema.shape.find(config, |flags| flags.write_only);
    if paths.is_empty() {
        return Ok(());
    }
    let errors = paths.into_iter().map(|path| {
        let summary = format!("`{path}` is write-only, which Underpin does not support");
        Diagnostic::error(summary, "set the ordinary argument instead", path)
    });
    Err(Error::Refused(errors.collect()))
}
