//! Targets that load, validate and evaluate a configuration held in memory.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use underpin_language::{
    Answer, Configuration, Diagnostic, Entry, Host, Mode, Output, ProviderSource, Question,
    Schemas, Walk, validate,
};
use underpin_values::{Nesting, Schema, Type, Value, quote};

/// A few bytes can ask for 200,000 instances, which would only slow the search.
const INSTANCES_MAX: usize = 100;

pub(crate) fn file(input: &[u8]) {
    drop(evaluate(&[("main.tf", input)]));
}

pub(crate) fn json(input: &[u8]) {
    drop(evaluate(&[("main.tf.json", input)]));
}

pub(crate) fn expression(input: &[u8]) {
    let file = [b"output \"x\" {\n  value = ", input, b"\n}\n"].concat();
    drop(evaluate(&[("main.tf", &file)]));
}

pub(crate) fn template(input: &[u8]) {
    let file = br#"output "x" { value = templatefile("t", { a = 1, b = ["x", "y"], c = true }) }"#;
    drop(evaluate(&[("main.tf", file), ("t", input)]));
}

pub(crate) fn versions(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (source, version) = text.split_once('\n').unwrap_or(("a/b", &text));
    let [source, version] = [source, version].map(quote);
    let file = format!(
        "terraform {{\n required_providers {{\n a = {{ source = {source}, version = {version} }}\n }}\n}}\n\
         module \"m\" {{\n source = {source}\n version = {version}\n}}\n"
    );
    drop(evaluate(&[("main.tf", file.as_bytes())]));
}

/// The outputs. Each resource gets its arguments as attributes, and an unknown `id`.
pub(crate) fn evaluate(
    files: &[(&str, &[u8])],
) -> Result<BTreeMap<String, Output>, Vec<Diagnostic>> {
    let files = files
        .iter()
        .map(|&(name, bytes)| (name.to_owned(), bytes.into()));
    let folder = Folder(files.collect());
    let configuration = Configuration::load(&folder)?;
    drop(validate(&configuration, &AnyProvider, &folder));
    let variables = configuration.variables(&folder, &[])?;
    let mut walk = Walk::new(
        Arc::new(configuration),
        Arc::new(AnyProvider),
        variables,
        Arc::new(folder),
    )?;
    while !walk.is_finished() {
        let ready = walk.ready();
        assert!(walk.is_finished() || !ready.is_empty(), "the walk is stuck");
        if ready.len() > INSTANCES_MAX {
            break;
        }
        for instance in ready {
            let attributes = instance.config.with("id", Value::unknown(Type::String));
            walk.supply(&instance.address, attributes);
        }
    }
    let diagnostics = walk.take_diagnostics();
    if diagnostics
        .iter()
        .any(|it| it.severity == underpin_language::Severity::Error)
    {
        return Err(diagnostics);
    }
    Ok(walk.outputs())
}

/// A root folder with these files, and nothing else.
#[derive(Default)]
pub(crate) struct Folder(BTreeMap<String, Arc<[u8]>>);

impl Host for Folder {
    fn ask(&self, question: Question) -> Result<Answer, String> {
        let file = |path: &str| self.0.get(path.trim_start_matches("./")).cloned();
        let entry = |name: &String| Entry {
            name: name.clone(),
            is_directory: false,
        };
        Ok(match question {
            Question::ReadFile(path) => Answer::File(file(&path)),
            Question::FindFile(path) => Answer::Found(file(&path).is_some()),
            Question::ListDirectory(path) => {
                Answer::Directory((path == ".").then(|| self.0.keys().map(entry).collect()))
            }
            Question::Variables => Answer::Variables(BTreeMap::new()),
            Question::Impure { .. } => Answer::Unknown,
            Question::HomeDirectory | Question::WorkingDirectory => Answer::Text("/".to_owned()),
        })
    }
}

/// Every type of every provider has the same schema.
struct AnyProvider;

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let disk = Schema::new().optional("size", Type::Number);
    Schema::new()
        .optional("name", Type::String)
        .optional("input", Type::Any)
        .optional("labels", Type::map(Type::String))
        .computed("id", Type::String)
        .block("disk", Nesting::List, disk.clone())
        .block("vga", Nesting::Single, disk)
});

impl Schemas for AnyProvider {
    fn provider(&self, _: &ProviderSource) -> Option<&Schema> {
        Some(&SCHEMA)
    }

    fn resource(&self, _: &ProviderSource, _: Mode, _: &str) -> Option<&Schema> {
        Some(&SCHEMA)
    }

    fn type_names(&self, _: &ProviderSource, _: Mode) -> Vec<&str> {
        Vec::new()
    }
}
