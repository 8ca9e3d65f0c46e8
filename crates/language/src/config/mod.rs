//! A configuration as it is written: the root module and the tree of modules that it calls.

mod blocks;
mod conditions;
mod folder;
mod inputs;
mod json;
mod loader;
mod locks;
mod manifest;
mod module;
mod overrides;
mod providers;
mod provisioners;
mod settings;
mod sources;
mod statements;
mod types;
mod variable;
mod versions;

use std::sync::Arc;

use underpin_functions::{Host, clean_path};

use crate::address::ResourceAddress;
use crate::diagnostic::{Diagnostic, Location, Report};
use crate::syntax::Expr;

pub(crate) use blocks::{
    Meta, ModuleCall, OutputBlock, Repetition, Resource, check_labels, refuse_leftovers,
};
pub(crate) use conditions::Condition;
pub use inputs::{VariableArgument, Variables};
pub use locks::{Lock, LockFile};
pub use manifest::{Manifest, RemoteCall};
pub(crate) use module::Module;
pub use providers::ProviderRequirement;
pub(crate) use providers::{ProviderBlock, ProviderName};
pub use provisioners::{Provisioner, When};
pub(crate) use provisioners::{ProvisionerBlock, Provisioning};
pub use sources::{Package, RemoteSource};
pub use statements::Removal;
pub(crate) use statements::{ImportBlock, RemovedBlock, address};
#[cfg(test)]
pub(crate) use types::constraint;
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
        let mut report = Report::default();
        let tree = loader::load_tree(host, &mut report);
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

    /// As [`Self::load`], but a folder without any files of the language is an empty configuration.
    pub fn load_or_empty(host: &dyn Host) -> Result<Self, Vec<Diagnostic>> {
        if !folder::configuration_files(host, ".").is_ok_and(|files| files.is_empty()) {
            return Self::load(host);
        }
        let module = Module {
            directory: ".".to_owned(),
            ..Module::default()
        };
        Ok(Self {
            tree: vec![Branch {
                module: Arc::new(module),
                caller: None,
                children: Vec::new(),
            }],
            providers: Vec::new(),
            backend: None,
            warnings: Vec::new(),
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
        let (_, resource) = self.resource(address)?;
        resource.prevent_destroy.then(|| resource.header.location())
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

    /// The `count` or `for_each` of the nearest call that leads to a branch and has one.
    pub(crate) fn repetition_above(&self, branch: usize) -> Option<&Expr> {
        std::iter::successors(self.call_of(branch), |(caller, _)| self.call_of(*caller))
            .find_map(|(_, call)| call.meta.repetition.expression())
    }

    /// In a called module an empty block only stands for the caller's, unless it has an alias that
    /// the caller does not pass.
    pub(crate) fn configures(&self, branch: usize, block: &ProviderBlock) -> bool {
        let Some((_, call)) = self.call_of(branch).filter(|_| block.is_empty()) else {
            return true;
        };
        block.name.alias.is_some()
            && !call
                .providers
                .iter()
                .any(|(inner, _)| inner.is(&block.name))
            && self.repetition_above(branch).is_none()
    }
}

/// `relative` as seen from the root folder, with `.` and `..` worked out.
fn join(directory: &str, relative: &str) -> String {
    clean_path(&format!("{directory}/{}", relative.replace('\\', "/")))
}
