//! What the expressions of one module instance see.

use std::fmt::Display;

use underpin_functions::{Answer, Host, Question};
use underpin_values::Value;

use super::Setting;
use super::schedule::Schedule;
use crate::address::ProviderSource;
use crate::config::Module;
use crate::eval::{Memory, Scope, Target};

pub(super) struct ModuleScope<'a> {
    pub(super) setting: Setting<'a>,
    pub(super) schedule: &'a Schedule,
    pub(super) module: usize,
    pub(super) subject: &'a dyn Display,
}

/// A module's scope for an expression that is evaluated outside the walk's order.
pub(super) struct Overlay<'a> {
    scope: ModuleScope<'a>,
    /// The values that take precedence.
    replaced: &'a dyn Fn(Target) -> Option<Value>,
    /// What it remembers would be wrong for the rest of the walk.
    memory: Memory,
}

/// `None` if the target is something that a module declares.
pub(super) fn built_in(
    target: Target,
    module: &Module,
    workspace: Option<&str>,
    host: &dyn Host,
) -> Result<Option<Value>, String> {
    Ok(Some(match target {
        Target::ModulePath => Value::from(&module.directory),
        Target::RootPath => Value::from("."),
        Target::Workspace => Value::from(workspace.unwrap_or("default")),
        Target::WorkingDirectory => match host.ask(Question::WorkingDirectory)? {
            Answer::Text(path) => Value::from(path),
            _ => return Err("the working directory is not known".to_owned()),
        },
        _ => return Ok(None),
    }))
}

impl ModuleScope<'_> {
    fn declared(&self) -> &Module {
        &self.setting.configuration.tree[self.schedule.modules[self.module].branch].module
    }
}

impl Scope for ModuleScope<'_> {
    fn value(&self, target: Target) -> Result<Value, String> {
        let workspace = self.setting.options.workspace.as_deref();
        if let Some(value) = built_in(target, self.declared(), workspace, self.setting.host)? {
            return Ok(value);
        }
        let branch = self.schedule.modules[self.module].branch;
        let item = self.schedule.graph.layouts[branch].find(target);
        item.and_then(|item| self.schedule.value(self.module, item).cloned())
            .ok_or_else(|| format!("`{target}` has no value here"))
    }

    fn has_defaults_function(&self) -> bool {
        self.declared().has_defaults_function
    }

    fn required_provider(&self, local: &str) -> Option<ProviderSource> {
        (self.declared()).required_source(local, self.setting.configuration.root())
    }

    fn host(&self) -> &dyn Host {
        self.setting.host
    }

    fn memory(&self) -> &Memory {
        self.setting.memory
    }

    fn module(&self) -> usize {
        self.module
    }

    fn subject(&self) -> String {
        self.subject.to_string()
    }
}

impl<'a> Overlay<'a> {
    pub(super) fn new(
        scope: ModuleScope<'a>,
        replaced: &'a dyn Fn(Target) -> Option<Value>,
    ) -> Self {
        Self {
            scope,
            replaced,
            memory: Memory::default(),
        }
    }
}

impl Scope for Overlay<'_> {
    fn value(&self, target: Target) -> Result<Value, String> {
        (self.replaced)(target).map_or_else(|| self.scope.value(target), Ok)
    }

    fn has_defaults_function(&self) -> bool {
        self.scope.has_defaults_function()
    }

    fn required_provider(&self, local: &str) -> Option<ProviderSource> {
        self.scope.required_provider(local)
    }

    fn host(&self) -> &dyn Host {
        self.scope.host()
    }

    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn module(&self) -> usize {
        self.scope.module
    }

    fn subject(&self) -> String {
        self.scope.subject()
    }
}
