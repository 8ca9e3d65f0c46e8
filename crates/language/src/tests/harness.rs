//! An in-memory host, a small provider, and a planner that prints what it is given.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use underpin_values::{Nesting, Schema, Type, Value, View};

use crate::*;

/// Some names are special: `environment` holds `NAME=VALUE` lines, and `arguments` holds such lines
/// for `-var`, paths for `-var-file`, or the word `validate`. `targets` and `stored` hold addresses,
/// `workspace` a name, and `console` expressions.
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

/// Any provider called `lab`, with the resource and data source `lab_vm`, and one called
/// `nested`, whose `nested_thing` has the rarer kinds of block.
pub(super) struct Lab {
    provider: Schema,
    vm: Schema,
    thing: Schema,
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
        let rule = Schema::new().optional("name", Type::String);
        let limits = Schema::new()
            .optional("cpu", Type::Number)
            .required("rule", Type::list(rule.implied_type()))
            .block("rule", Nesting::List, rule);
        let port = Schema::new().optional("number", Type::Number);
        Self {
            thing: Schema::new().block("limits", Nesting::Group, limits).block(
                "port",
                Nesting::Map,
                port,
            ),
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
        (!self.type_names(source, Mode::Managed).is_empty()).then_some(&self.provider)
    }

    fn resource(&self, source: &ProviderSource, mode: Mode, type_name: &str) -> Option<&Schema> {
        self.type_names(source, mode)
            .contains(&type_name)
            .then_some(if type_name == "lab_vm" {
                &self.vm
            } else {
                &self.thing
            })
    }

    fn type_names(&self, source: &ProviderSource, _: Mode) -> Vec<&str> {
        match source.as_str().rsplit('/').next() {
            Some("lab") => vec!["lab_vm"],
            Some("nested") => vec!["nested_thing"],
            _ => Vec::new(),
        }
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
    let options = WalkOptions {
        workspace: files.lines("workspace").next().map(str::to_owned),
        targets: files
            .lines("targets")
            .map(|line| line.parse().unwrap())
            .collect(),
        conditions_only_warn: false,
    };
    let (configuration, files) = (Arc::new(configuration), Arc::new(files));
    let mut walk = Walk::with_options(
        configuration.clone(),
        Arc::new(Lab::new()),
        variables,
        files.clone(),
        options,
    )?;
    diagnostics.extend(describe_stored(&configuration, &files, &walk, out));
    while !walk.is_finished() {
        let ready = walk.ready();
        assert!(walk.is_finished() || !ready.is_empty(), "the walk is stuck");
        for instance in ready {
            writeln!(out, "{}", describe(&instance, &walk)).unwrap();
            let created = instance.config.deeply_unmarked().with("id", "8");
            let provisioners = configuration.provisioners(&instance.address);
            describe_provisioners(&provisioners, When::Create, out, |index| {
                walk.provisioner(&instance.address, index, &created)
            });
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
    for line in files.lines("console") {
        writeln!(out, "> {line}\n{}", shown(walk.evaluate(line))).unwrap();
    }
    if walk.awaits_apply() {
        *out += "judged again during the run\n";
    }
    diagnostics.extend(walk.take_diagnostics());
    Ok(diagnostics)
}

/// Prints what becomes of each stored address.
fn describe_stored(
    configuration: &Configuration,
    files: &Files,
    walk: &Walk,
    out: &mut String,
) -> Vec<Diagnostic> {
    let stored = files.lines("stored").map(|line| line.parse().unwrap());
    let stored: Vec<InstanceAddress> = stored.collect();
    let (moves, warnings) = configuration.moves(&stored);
    for mut address in &stored {
        write!(out, "stored {address}").unwrap();
        if let Some(Move { to, location, .. }) = moves.iter().find(|each| each.from == *address) {
            let cause = location.as_ref().map_or("implied".to_owned(), |at| {
                format!("{}:{}", at.file, at.line)
            });
            write!(out, " -> {to} ({cause})").unwrap();
            address = to;
        }
        *out += match configuration.removal(address) {
            _ if !walk.is_targeted(address) => " is left alone\n",
            Some(Removal { destroy: true, .. }) => " is destroyed\n",
            Some(_) => " is forgotten\n",
            None => "\n",
        };
        let (workspace, attributes) = (
            files.lines("workspace").next(),
            Value::object([("id", "9".into())]),
        );
        describe_provisioners(
            &configuration.provisioners(address),
            When::Destroy,
            out,
            |index| {
                configuration.destroy_provisioner(files, workspace, address, index, &attributes)
            },
        );
    }
    warnings
}

fn describe_provisioners(
    provisioners: &[Provisioner],
    when: When,
    out: &mut String,
    evaluate: impl Fn(usize) -> Result<Value, Vec<Diagnostic>>,
) {
    for (index, provisioner) in provisioners
        .iter()
        .enumerate()
        .filter(|(_, each)| each.when == when)
    {
        let verb = if provisioner.continues_on_failure {
            "tries"
        } else {
            "runs"
        };
        let arguments = shown(evaluate(index).map(|value| only_set(&value)));
        writeln!(out, "  {verb} {} {arguments}", provisioner.kind).unwrap();
    }
}

fn shown(outcome: Result<Value, Vec<Diagnostic>>) -> String {
    match outcome {
        Ok(value) => value.to_string(),
        Err(errors) => Vec::from_iter(errors.iter().map(ToString::to_string)).join("\n"),
    }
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
    for resource in instance.read_after.iter() {
        text += &format!("\n  read once {resource} is applied");
    }
    for Trigger {
        resource,
        key,
        path,
        ..
    } in &instance.triggers
    {
        text += format!(
            "\n  replaced with {} {path}",
            resource.instance(key.clone())
        )
        .trim_end();
    }
    if let Some(import) = &instance.import {
        text += &format!("\n  imported from {}", import.id);
    }
    if instance.awaits_conditions {
        text += "\n  awaits conditions";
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
