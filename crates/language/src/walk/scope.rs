//! What the expressions of one module instance see.

use std::fmt::Display;

use underpin_functions::{Answer, Host, Question};
use underpin_values::Value;

use super::Setting;
use super::schedule::Schedule;
use crate::eval::{Memory, Scope, Target};

pub(super) struct ModuleScope<'a> {
    pub(super) setting: Setting<'a>,
    pub(super) schedule: &'a Schedule,
    pub(super) module: usize,
    pub(super) subject: &'a dyn Display,
}

impl Scope for ModuleScope<'_> {
    fn value(&self, target: Target) -> Result<Value, String> {
        let branch = self.schedule.modules[self.module].branch;
        Ok(match target {
            Target::ModulePath => {
                Value::from(&self.setting.configuration.tree[branch].module.directory)
            }
            Target::RootPath => Value::from("."),
            Target::Workspace => Value::from("default"),
            Target::WorkingDirectory => match self.setting.host.ask(Question::WorkingDirectory)? {
                Answer::Text(path) => Value::from(path),
                _ => return Err("the working directory is not known".to_owned()),
            },
            _ => {
                let item = self.schedule.graph.layouts[branch].find(target);
                item.and_then(|item| self.schedule.value(self.module, item))
                    .ok_or_else(|| format!("`{target}` has no value here"))?
                    .clone()
            }
        })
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
