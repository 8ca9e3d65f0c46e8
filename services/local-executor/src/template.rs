//! The data source `template_file`.

use crate::blocking;
use crate::kind::unsupported;
use sha2::{Digest, Sha256};
use underpin_executor::{
    Comparison, Dialect, Job, Object, Outcome, Problem, Query, Session, Subject, Target, Tombstone,
    async_trait,
};
use underpin_values::{Schema, Type, Value};

pub(crate) fn dialect() -> Dialect {
    let schema = Schema::new()
        .optional("template", Type::String)
        .optional("filename", Type::String)
        .optional("vars", Type::map(Type::String))
        .optional_computed("id", Type::String)
        .computed("rendered", Type::String);
    Dialect::new("template")
        .source("hashicorp/template")
        .data_source("template_file", schema)
}

/// It has no resources, so the kit lets nothing but reads through.
pub(crate) struct Templates;

#[async_trait]
impl Target for Templates {
    fn endpoint(&self) -> String {
        "state".to_owned()
    }

    async fn read_data(&self, _: &Session, queries: &[Query]) -> Vec<Result<Value, Problem>> {
        let configs: Vec<_> = queries.iter().map(|query| query.config.clone()).collect();
        blocking(move || configs.iter().map(render).collect()).await
    }

    async fn compare(&self, _: &Session, _: &[Subject]) -> Result<Vec<Comparison>, Problem> {
        Ok(Vec::new())
    }

    async fn import(&self, type_name: &str, _: &str, _: &Value) -> Result<Object, Problem> {
        Err(unsupported(type_name))
    }

    async fn run(&self, _: &Job) -> Vec<Outcome> {
        Vec::new()
    }

    async fn sweep(&self, _: &Tombstone) -> Result<Vec<String>, Problem> {
        Ok(Vec::new())
    }
}

fn render(config: &Value) -> Result<Value, Problem> {
    if !config.get("filename").is_null() {
        return Err(Problem::error("the provider has removed `filename`")
            .hint("write `template = file(...)`")
            .at("filename"));
    }
    let template = config.get("template");
    let given = config.get("vars").entries().iter();
    let given = given.filter(|(_, value)| !value.is_null());
    let variables = Value::object(given.map(|(name, value)| (name, value.clone())));
    let failed = |cause: String| {
        let problem = Problem::error("the template cannot be rendered").at("template");
        match template.is_sensitive() {
            true => problem.detail("The cause is hidden, because the template is sensitive."),
            false => problem.detail(cause),
        }
    };
    let text = template.as_str().unwrap_or_default();
    let result = underpin_language::render_template(text, &variables).map_err(|error| {
        failed(
            format!("{}\n{}", error.summary, error.detail)
                .trim_end()
                .to_owned(),
        )
        .hint(error.hint)
    })?;
    let result = result.convert(&Type::String).unwrap_or_default();
    let rendered = result
        .as_str()
        .ok_or_else(|| failed("its result is not text".to_owned()))?;
    Ok(config
        .with("id", hex::encode(Sha256::digest(rendered)))
        .with(
            "rendered",
            result.clone().marked_if(config.contains_sensitive()),
        ))
}
