//! One folder of `.tf` files.

use std::collections::{BTreeMap, HashMap};

use underpin_functions::{Answer, Host, Question};
use underpin_values::is_identifier;

use super::blocks::{ModuleCall, OutputBlock, Resource, check_labels, refuse_leftovers, take_text};
use super::providers::{ProviderBlock, RequiredProvider};
use super::variable::Variable;
use super::{join, overrides};
use crate::address::Mode;
use crate::diagnostic::{Diagnostic, Outcome, Report};
use crate::source::Source;
use crate::syntax::{Argument, Block, Body, Name, parse_file};

#[derive(Default)]
pub(crate) struct Module {
    /// Relative to the root folder.
    pub(crate) directory: String,
    pub(crate) variables: Vec<Variable>,
    pub(crate) locals: Vec<Argument>,
    pub(crate) outputs: Vec<OutputBlock>,
    pub(crate) resources: Vec<Resource>,
    pub(crate) calls: Vec<ModuleCall>,
    pub(crate) providers: Vec<ProviderBlock>,
    pub(crate) required_providers: BTreeMap<String, RequiredProvider>,
    pub(crate) backend: Option<Name>,
}

const BLOCKS: [&str; 8] = [
    "resource",
    "data",
    "variable",
    "output",
    "locals",
    "module",
    "provider",
    "terraform",
];

/// The names of the files in a folder, in order, without those that editors and tools leave behind.
pub(super) fn file_names(host: &dyn Host, directory: &str) -> Result<Vec<String>, String> {
    let Answer::Directory(Some(entries)) =
        host.ask(Question::ListDirectory(directory.to_owned()))?
    else {
        return Ok(Vec::new());
    };
    let files = entries
        .into_iter()
        .filter(|entry| !entry.is_directory && !entry.name.starts_with('.'));
    let mut names: Vec<String> = files.map(|entry| entry.name).collect();
    names.sort();
    Ok(names)
}

impl Module {
    /// `None` if the folder holds no configuration; an error if it cannot be listed.
    pub(super) fn load(
        host: &dyn Host,
        directory: &str,
        report: &mut Report,
    ) -> Result<Option<Self>, String> {
        let mut names = file_names(host, directory)?;
        names.retain(|name| {
            [".tf", ".tf.json", ".tofu", ".tofu.json"]
                .iter()
                .any(|suffix| name.ends_with(suffix))
        });
        if names.is_empty() {
            return Ok(None);
        }
        let is_override = |name: &str| name == "override.tf" || name.ends_with("_override.tf");
        names.sort_by_key(|name| is_override(name));

        let mut module = Module {
            directory: directory.to_owned(),
            ..Module::default()
        };
        let errors_before = report.errors();
        let files: Vec<Body> = names
            .iter()
            .map(|name| read(host, &join(directory, name), report))
            .collect();
        // After a syntax error, declarations are missing and would be blamed for it.
        if report.errors() > errors_before {
            return Ok(Some(module));
        }
        let mut declarations = Declarations::default();
        for (name, mut body) in names.iter().zip(files) {
            for block in std::mem::take(&mut body.blocks) {
                let outcome = declarations.add(block, is_override(name), &mut module, report);
                report.ok(outcome);
            }
            for Argument { name, .. } in body.arguments {
                let error = name.span.error("an argument must be inside a block");
                report.push(
                    error
                        .hint("values for variables go in a .tfvars file")
                        .conceal_if(true),
                );
            }
        }
        module.locals = declarations.locals.into_values().collect();
        for block in declarations.blocks {
            let outcome = module.decode(block, report);
            report.ok(outcome);
        }
        Ok(Some(module))
    }

    pub(super) fn declarations(&self) -> usize {
        self.variables.len() + self.locals.len() + self.outputs.len() + self.resources.len()
    }

    fn decode(&mut self, block: Block, report: &mut Report) -> Outcome<()> {
        match block.kind.text.as_str() {
            "variable" => self.variables.push(Variable::decode(block, report)?),
            "output" => self.outputs.push(OutputBlock::decode(block, report)?),
            "resource" => self
                .resources
                .push(Resource::decode(Mode::Managed, block, report)?),
            "data" => self
                .resources
                .push(Resource::decode(Mode::Data, block, report)?),
            "module" => self.calls.push(ModuleCall::decode(block, report)?),
            _ => self.providers.push(ProviderBlock::decode(block)?),
        }
        Ok(())
    }

    /// A `terraform` block.
    fn settings(&mut self, mut body: Body, overriding: bool, report: &mut Report) {
        // It constrains the version of Terraform, which says nothing about ours.
        report.ok(take_text(&mut body, "required_version"));
        for mut block in body.take_blocks("required_providers") {
            report.ok(check_labels(&block, &[]));
            for entry in std::mem::take(&mut block.body.arguments) {
                let Some(required) = report.ok(RequiredProvider::decode(&entry)) else {
                    continue;
                };
                match self
                    .required_providers
                    .insert(entry.name.text.clone(), required)
                {
                    Some(first) if !overriding => {
                        report.push(declared_twice(&entry.name, &first.name))
                    }
                    _ => {}
                }
            }
            refuse_leftovers(&block.body, "`required_providers`", &[], report);
        }
        for block in body
            .take_blocks("backend")
            .into_iter()
            .chain(body.take_blocks("cloud"))
        {
            report.ok(check_labels(
                &block,
                if block.kind.text == "backend" {
                    &["TYPE"]
                } else {
                    &[]
                },
            ));
            let name = Name {
                text: block.labels.first().unwrap_or(&block.kind).text.clone(),
                span: block.header(),
            };
            match self.backend.replace(name) {
                Some(first) if !overriding => report.push(
                    block
                        .header()
                        .error("a module can have only one backend")
                        .detail(format!("Another is at {}.", first.span)),
                ),
                _ => {}
            }
        }
        refuse_leftovers(
            &body,
            "a `terraform` block",
            &["required_version", "required_providers", "backend", "cloud"],
            report,
        );
    }
}

fn read(host: &dyn Host, path: &str, report: &mut Report) -> Body {
    if !path.ends_with(".tf") {
        let error = Source::new(path, String::new(), true)
            .span(0, 0)
            .error(".tf.json and .tofu files are not supported");
        report.push(error.hint("write it as a .tf file"));
        return Body::default();
    }
    let missing = || {
        Diagnostic::error(format!("cannot read `{path}`"))
            .hint("if it is a link, check that its target exists")
            .into()
    };
    let source =
        report.ok(Source::read(host, path, false).and_then(|source| source.ok_or_else(missing)));
    source
        .map(|source| parse_file(&source, report))
        .unwrap_or_default()
}

fn declared_twice(name: &Name, first: &Name) -> Diagnostic {
    name.span
        .error(format!("`{}` is declared twice", name.text))
        .detail(format!("It is first declared at {}.", first.span))
}

/// A module's named blocks, each with its overrides merged in.
#[derive(Default)]
struct Declarations {
    blocks: Vec<Block>,
    positions: HashMap<String, usize>,
    locals: BTreeMap<String, Argument>,
}

impl Declarations {
    fn add(
        &mut self,
        mut block: Block,
        overriding: bool,
        module: &mut Module,
        report: &mut Report,
    ) -> Outcome<()> {
        let kind = block.kind.text.as_str();
        match kind {
            "resource" | "data" => check_labels(&block, &["TYPE", "NAME"])?,
            "variable" | "output" | "module" | "provider" => check_labels(&block, &["NAME"])?,
            "locals" | "terraform" => check_labels(&block, &[])?,
            "moved" | "import" | "removed" | "check" | "ephemeral" | "action" => {
                return Err(block
                    .header()
                    .error(format!("`{kind}` blocks are not supported"))
                    .into());
            }
            _ => {
                return Err(block
                    .kind
                    .span
                    .error(format!("there is no block type `{kind}`"))
                    .suggest(kind, BLOCKS)
                    .into());
            }
        }
        if let Some(label) = block
            .labels
            .iter()
            .find(|label| !is_identifier(&label.text))
        {
            let error = label.span.error("this is not a valid name");
            return Err(error
                .hint("start with a letter or `_`, and go on with letters, digits, `_` and `-`")
                .into());
        }
        match kind {
            "terraform" => module.settings(block.body, overriding, report),
            "locals" => {
                for local in std::mem::take(&mut block.body.arguments) {
                    report.ok(self.add_local(local, overriding));
                }
                refuse_leftovers(&block.body, "`locals`", &[], report);
            }
            _ => self.add_named(block, overriding)?,
        }
        Ok(())
    }

    fn add_local(&mut self, local: Argument, overriding: bool) -> Outcome<()> {
        let name = local.name.clone();
        match (self.locals.insert(name.text.clone(), local), overriding) {
            (Some(first), false) => Err(declared_twice(&name, &first.name).into()),
            (None, true) => Err(overrides::nothing_to_override(&name).into()),
            _ => Ok(()),
        }
    }

    fn add_named(&mut self, block: Block, overriding: bool) -> Outcome<()> {
        let is_provider = block.kind.text == "provider";
        let alias = block
            .body
            .argument("alias")
            .filter(|_| is_provider)
            .and_then(|alias| alias.value.literal()?.as_str());
        let labels: Vec<&str> = block
            .labels
            .iter()
            .map(|label| label.text.as_str())
            .chain(alias)
            .collect();
        let name = Name {
            text: format!("{} {}", block.kind.text, labels.join(".")),
            span: block.header(),
        };
        match (self.positions.get(&name.text), overriding) {
            (Some(position), true) => {
                overrides::merge(&mut self.blocks[*position].body, block.body)
            }
            (Some(position), false) => {
                Err(declared_twice(&name, &self.blocks[*position].kind).into())
            }
            // A provider's default configuration exists even where no block is written.
            (None, true) if !is_provider || alias.is_some() => {
                Err(overrides::nothing_to_override(&name).into())
            }
            (None, _) => {
                self.positions.insert(name.text, self.blocks.len());
                self.blocks.push(block);
                Ok(())
            }
        }
    }
}
