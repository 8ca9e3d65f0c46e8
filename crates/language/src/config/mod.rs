//! A configuration as it is written: the root module and the tree of modules that it calls.

mod blocks;
mod inputs;
mod module;
mod overrides;
mod providers;
mod types;
mod variable;
mod versions;

use std::collections::HashMap;
use std::sync::Arc;

use underpin_functions::Host;

use crate::address::ResourceAddress;
use crate::diagnostic::{Diagnostic, Location, Outcome, Report};
use crate::limits;

pub(crate) use blocks::{
    Meta, ModuleCall, OutputBlock, Repetition, Resource, check_labels, refuse_leftovers,
};
pub use inputs::{VariableArgument, Variables};
pub(crate) use module::Module;
pub use providers::ProviderRequirement;
pub(crate) use providers::{ProviderBlock, ProviderName};
pub(crate) use variable::{Rule, Variable};
pub use versions::Constraints;

/// The files of a configuration, parsed and with their overrides merged.
pub struct Configuration {
    /// The root first, and every module before those that it calls.
    pub(crate) tree: Vec<Branch>,
    providers: Vec<ProviderRequirement>,
    backend: Option<(String, Location)>,
    warnings: Vec<Diagnostic>,
}

/// A module at one place in the tree of calls.
pub(crate) struct Branch {
    pub(crate) module: Arc<Module>,
    /// The caller's branch, and which of its calls this is.
    pub(crate) caller: Option<(usize, usize)>,
    /// The branch of each of the module's calls.
    pub(crate) children: Vec<usize>,
}

impl Configuration {
    /// Reads the root module from the host's folder `.`, and every module below it.
    pub fn load(host: &dyn Host) -> Result<Self, Vec<Diagnostic>> {
        let mut loader = Loader {
            host,
            modules: HashMap::new(),
            tree: Vec::new(),
            declarations: 0,
            report: Report::default(),
        };
        let outcome = loader.branch(".", None);
        let Loader {
            tree, mut report, ..
        } = loader;
        report.ok(outcome);
        let providers = providers::requirements(&tree, host, &mut report);
        if report.errors() > 0 {
            return Err(report.take());
        }
        let backend = tree[0]
            .module
            .backend
            .as_ref()
            .map(|name| (name.text.clone(), name.span.location()));
        Ok(Self {
            tree,
            providers,
            backend,
            warnings: report.take(),
        })
    }

    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// The type of the root's `backend` block, or `cloud`. Underpin keeps its state elsewhere.
    pub fn backend(&self) -> Option<(&str, &Location)> {
        self.backend
            .as_ref()
            .map(|(kind, location)| (kind.as_str(), location))
    }

    /// Every provider that any module names or uses, ordered by source.
    pub fn providers(&self) -> &[ProviderRequirement] {
        &self.providers
    }

    /// The resource's block, if it is still written and sets `prevent_destroy`.
    pub fn prevents_destroy(&self, address: &ResourceAddress) -> Option<Location> {
        let branch = address
            .module()
            .calls()
            .try_fold(&self.tree[0], |branch, name| {
                let call = branch
                    .module
                    .calls
                    .iter()
                    .position(|call| call.name == name)?;
                Some(&self.tree[branch.children[call]])
            })?;
        let mut protected = branch
            .module
            .resources
            .iter()
            .filter(|resource| resource.prevent_destroy && resource.mode == address.mode());
        protected
            .find(|resource| {
                resource.type_name.text == address.type_name() && resource.name == address.name()
            })
            .map(|resource| resource.header.location())
    }

    pub(crate) fn root(&self) -> &Module {
        &self.tree[0].module
    }

    /// The `module` block that leads to a branch, and the branch that holds it.
    pub(crate) fn call_of(&self, branch: usize) -> Option<(usize, &ModuleCall)> {
        self.tree[branch]
            .caller
            .map(|(caller, call)| (caller, &self.tree[caller].module.calls[call]))
    }
}

struct Loader<'a> {
    host: &'a dyn Host,
    /// By folder; `None` if it holds no module.
    modules: HashMap<String, Option<Arc<Module>>>,
    tree: Vec<Branch>,
    declarations: usize,
    report: Report,
}

impl Loader<'_> {
    /// Fails only if it is pointless to go on; other errors are reported.
    fn branch(&mut self, directory: &str, caller: Option<(usize, usize)>) -> Outcome<()> {
        let calling = caller.map(|(branch, call)| (self.tree[branch].module.clone(), call));
        let error = |summary: String| match &calling {
            Some((module, call)) => module.calls[*call].source.span.error(summary),
            None => Diagnostic::error(summary),
        };
        let mut chain = vec![directory];
        let ancestors = std::iter::successors(caller, |(branch, _)| self.tree[*branch].caller);
        chain.extend(ancestors.map(|(branch, _)| self.tree[branch].module.directory.as_str()));
        if chain[1..].contains(&directory) {
            chain.reverse();
            return Err(error("this module calls itself".into())
                .detail(format!("The calls go `{}`.", chain.join("` -> `")))
                .into());
        }
        if chain.len() > limits::MODULE_DEPTH + 1 {
            return Err(error(format!(
                "modules are nested more than {} deep",
                limits::MODULE_DEPTH
            ))
            .into());
        }
        if self.tree.len() > limits::MODULE_CALLS {
            return Err(error(format!(
                "there are more than {} module calls",
                limits::MODULE_CALLS
            ))
            .hint("repeat a module with `for_each`")
            .into());
        }
        if !self.modules.contains_key(directory) {
            let module = Module::load(self.host, directory, &mut self.report).map_err(|why| {
                error(format!("cannot list the folder `{directory}`")).detail(why)
            })?;
            self.modules
                .insert(directory.to_owned(), module.map(Arc::new));
        }
        let Some(module) = self.modules[directory].clone() else {
            self.report.push(match caller {
                Some(_) => error(format!("there are no .tf files in `{directory}`"))
                    .hint("`source` is relative to the folder of the file that it is in"),
                None => error("there are no .tf files in this folder".into())
                    .hint("go to the configuration's folder, or name it with -chdir"),
            });
            return Ok(());
        };
        self.declarations += module.declarations();
        if self.declarations > limits::INSTANCES {
            return Err(error(format!(
                "the modules declare more than {} things in all",
                limits::INSTANCES
            ))
            .into());
        }
        let branch = self.tree.len();
        self.tree.push(Branch {
            module: module.clone(),
            caller,
            children: Vec::new(),
        });
        if let Some((parent, _)) = caller {
            self.tree[parent].children.push(branch);
        }
        module
            .calls
            .iter()
            .enumerate()
            .try_for_each(|(position, call)| {
                self.branch(
                    &join(directory, &call.source.text),
                    Some((branch, position)),
                )
            })
    }
}

/// `relative` as seen from the root folder, with `.` and `..` worked out.
fn join(directory: &str, relative: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for part in directory.split('/').chain(relative.split(['/', '\\'])) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    if parts.is_empty() {
        ".".to_owned()
    } else {
        parts.join("/")
    }
}
