//! An in-memory host, a small provider, and a planner that prints what it is given.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use underpin_values::{Nesting, Schema, Type, Value, View};

use crate::*;

/// Two names are special: `environment` holds `NAME=VALUE` lines, and `arguments` holds such lines
/// for `-var`, paths for `-var-file`, or the word `validate`.
pub(super) struct Files(BTreeMap<String, String>);

impl Files {
    pub(super) fn new(fixture: &str) -> Self {
        let fixture = format!("main.tf\n{fixture}");
        let files = fixture
            .split("\n#- ")
            .map(|file| file.split_once('\n').unwrap_or((file, "")));
        Self(
            files
                .map(|(path, text)| (path.to_owned(), format!("{text}\n")))
                .collect(),
        )
    }

    /// Changes each file of the configuration.
    pub(super) fn map(mut self, change: impl Fn(&str) -> String) -> Self {
        for (_, text) in self.0.iter_mut().filter(|(path, _)| path.contains('.')) {
            *text = change(text) + if text.ends_with("~}\n") { "\r\n" } else { "" };
        }
        self
    }

    fn lines(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.get(name).into_iter().flat_map(|text| text.lines())
    }
}

impl Host for Files {
    fn ask(&self, question: Question) -> Result<Answer, String> {
        Ok(match question {
            Question::ReadFile(path) => Answer::File(
                self.0
                    .get(path.trim_start_matches("./"))
                    .map(|text| text.as_bytes().into()),
            ),
            Question::FindFile(path) => {
                Answer::Found(self.0.contains_key(path.trim_start_matches("./")))
            }
            Question::ListDirectory(directory) => {
                let paths = self
                    .0
                    .keys()
                    .map(|path| path.rsplit_once('/').unwrap_or((".", path)));
                let entries = paths
                    .filter(|(parent, _)| *parent == directory)
                    .map(|(_, name)| Entry {
                        name: name.to_owned(),
                        is_directory: false,
                    });
                Answer::Directory(Some(entries.collect()))
            }
            Question::Variables => {
                let pairs = self
                    .lines("environment")
                    .filter_map(|line| line.split_once('='));
                Answer::Variables(
                    pairs
                        .map(|(name, text)| (name.to_owned(), text.to_owned()))
                        .collect(),
                )
            }
            Question::HomeDirectory | Question::WorkingDirectory => {
                Answer::Text("/home/ops".to_owned())
            }
            Question::Impure { call_site, .. } => Answer::Text(call_site),
        })
    }
}

/// Any provider called `lab`, with the resource and data source `lab_vm`.
pub(super) struct Lab {
    provider: Schema,
    vm: Schema,
}

impl Lab {
    pub(super) fn new() -> Self {
        let disk = Schema::new().required("size", Type::Number).block(
            "flag",
            Nesting::Set,
            Schema::new().required("name", Type::String),
        );
        let vm = Schema::new()
            .required("name", Type::String)
            .optional("cores", Type::Number)
            .optional("labels", Type::map(Type::String))
            .optional("password", Type::String)
            .sensitive("password")
            .optional("desc", Type::String)
            .deprecated("desc", "use `labels`")
            .computed("id", Type::String)
            .block("disk", Nesting::List, disk)
            .block(
                "vga",
                Nesting::Single,
                Schema::new().optional("type", Type::String),
            );
        Self {
            provider: Schema::new()
                .optional("url", Type::String)
                .optional("token", Type::String)
                .sensitive("token"),
            vm,
        }
    }
}

impl Schemas for Lab {
    fn provider(&self, source: &ProviderSource) -> Option<&Schema> {
        source.as_str().ends_with("/lab").then_some(&self.provider)
    }

    fn resource(&self, source: &ProviderSource, mode: Mode, type_name: &str) -> Option<&Schema> {
        self.type_names(source, mode)
            .contains(&type_name)
            .then_some(&self.vm)
    }

    fn type_names(&self, source: &ProviderSource, _: Mode) -> Vec<&str> {
        self.provider(source)
            .map(|_| "lab_vm")
            .into_iter()
            .collect()
    }
}

pub(super) fn start(files: Files) -> Result<Walk, Vec<Diagnostic>> {
    let configuration = Configuration::load(&files)?;
    let variables = configuration.variables(&files, &[])?;
    Walk::new(
        Arc::new(configuration),
        Arc::new(Lab::new()),
        variables,
        Arc::new(files),
    )
}

/// Prints diagnostics, each instance as it becomes ready, and the outputs. A new resource's `id` is
/// unknown, a data source's is known, and an instance named `fails` is abandoned.
pub(super) fn run(files: Files) -> String {
    let mut out = String::new();
    let diagnostics = plan(files, &mut out).unwrap_or_else(|errors| errors);
    let diagnostics: String = diagnostics
        .iter()
        .map(|diagnostic| format!("{diagnostic}\n"))
        .collect();
    (diagnostics + &out).trim_end().to_owned()
}

fn plan(files: Files, out: &mut String) -> Result<Vec<Diagnostic>, Vec<Diagnostic>> {
    let configuration = Configuration::load(&files)?;
    if files.lines("arguments").eq(["validate"]) {
        return Ok(validate(&configuration, &Lab::new(), &files));
    }
    let arguments = files
        .lines("arguments")
        .map(|line| match line.split_once('=') {
            Some((name, text)) => VariableArgument::Assignment(name.to_owned(), text.to_owned()),
            None => VariableArgument::File(line.to_owned()),
        });
    let variables = configuration.variables(&files, &arguments.collect::<Vec<_>>())?;
    let mut diagnostics = [configuration.warnings(), variables.warnings()].concat();
    let mut walk = Walk::new(
        Arc::new(configuration),
        Arc::new(Lab::new()),
        variables,
        Arc::new(files),
    )?;
    while !walk.is_finished() {
        let ready = walk.ready();
        assert!(walk.is_finished() || !ready.is_empty(), "the walk is stuck");
        for instance in ready {
            writeln!(out, "{}", describe(&instance, &walk)).unwrap();
            match (
                instance.config.get("name").as_str(),
                instance.address.mode(),
            ) {
                (Some("fails"), _) => walk.abandon(&instance.address),
                (_, Mode::Data) => walk.supply(
                    &instance.address,
                    instance.config.deeply_unmarked().with("id", "7"),
                ),
                _ => walk.supply(
                    &instance.address,
                    instance
                        .config
                        .deeply_unmarked()
                        .with("id", Value::unknown(Type::String)),
                ),
            }
        }
    }
    walk.outputs()
        .iter()
        .for_each(|(name, output)| writeln!(out, "{name} = {}", output.value).unwrap());
    diagnostics.extend(walk.take_diagnostics());
    Ok(diagnostics)
}

fn describe(instance: &Instance, walk: &Walk) -> String {
    let mut text = format!("{} {}", instance.address, only_set(&instance.config));
    if !instance.depends_on.is_empty() {
        text += &format!(
            "\n  after {}",
            instance
                .depends_on
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(", ")
        );
    }
    let settings = walk.provider(&instance.provider);
    if settings.location.is_some() {
        text += &format!(
            "\n  with {} {}",
            instance.provider,
            only_set(&settings.value)
        );
    }
    if *instance.lifecycle != Lifecycle::default() {
        text += &format!("\n  {:?}", instance.lifecycle);
    }
    text
}

fn only_set(value: &Value) -> Value {
    let is_set =
        |value: &Value| !value.is_null() && !matches!(value.view(), View::List([]) | View::Set([]));
    match value.view() {
        View::Object(entries) => Value::object(
            entries
                .iter()
                .filter(|(_, value)| is_set(value))
                .map(|(name, value)| (name, only_set(value))),
        ),
        View::List(elements) => Value::tuple(elements.iter().map(only_set)),
        _ => value.clone(),
    }
}
