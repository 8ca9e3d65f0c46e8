use crate::service::Provider;
use crate::{Cells, Dialect, Machine, Problem, machine};
use std::{collections::BTreeMap, sync::Arc};
use underpin_values::{Number, Type, Value};

/// A provider's settings: its block, with environment variables for what the block leaves out.
#[derive(Clone, PartialEq, Eq)]
pub struct Settings {
    dialect: String,
    fallbacks: Vec<(String, String)>,
    pub(crate) values: Value,
    environment: BTreeMap<String, String>,
    pub(crate) files: BTreeMap<String, Vec<u8>>,
    /// The credentials are the executor's own.
    pub(crate) is_lent: bool,
    /// About what the submitter set in vain.
    pub(crate) warnings: Vec<Problem>,
    cells: Cells,
    machine: Option<Arc<Machine>>,
}

impl Settings {
    pub(crate) fn resolve(
        dialect: &Dialect,
        provider: &Provider,
        cells: &Cells,
    ) -> Result<Self, Problem> {
        let submitted = Self::submitted(dialect, provider, cells)?;
        match &dialect.held {
            Some(held) => held.complete(dialect, submitted),
            None => Ok(submitted),
        }
    }

    /// Without anything that the executor holds.
    pub(crate) fn submitted(
        dialect: &Dialect,
        provider: &Provider,
        cells: &Cells,
    ) -> Result<Self, Problem> {
        let mut values = provider.settings.clone();
        for (setting, variable) in &dialect.fallbacks {
            let text = provider
                .environment
                .get(variable)
                .filter(|text| !text.is_empty());
            if let Some(text) = text
                && let Some(attribute) = dialect.settings.attributes.get(setting)
                && values.get(setting).is_null()
            {
                let value = parse(text, &attribute.ty).ok_or_else(|| {
                    let wanted = attribute.ty.described();
                    Problem::error(format!("`{variable}` must hold {wanted}")).hint(format!(
                        "correct it, or set `{setting}` in the provider block"
                    ))
                })?;
                values = values.with(setting, value);
            }
        }
        Ok(Self {
            dialect: dialect.name.clone(),
            fallbacks: dialect.fallbacks.clone(),
            values: dialect.settings.mark_sensitive(&values),
            environment: provider.environment.clone(),
            files: provider.files.clone(),
            is_lent: false,
            warnings: Vec::new(),
            cells: cells.clone(),
            machine: dialect.machine.clone(),
        })
    }

    pub fn dialect(&self) -> &str {
        &self.dialect
    }

    /// For a target whose objects live in the store itself.
    pub fn cells(&self) -> &Cells {
        &self.cells
    }

    /// For a dialect that [needs one](Dialect::needs_machine). Take folders and variables from
    /// here, and never from the process.
    pub fn machine(&self) -> Result<&Arc<Machine>, Problem> {
        self.machine.as_ref().ok_or_else(machine::lacking)
    }

    /// The whole block.
    pub fn values(&self) -> &Value {
        &self.values
    }

    /// Null if it is not set.
    pub fn get(&self, setting: &str) -> &Value {
        self.values.get(setting)
    }

    /// A text setting, unless it is unset or empty.
    pub fn text(&self, setting: &str) -> Option<&str> {
        self.get(setting).as_str().filter(|text| !text.is_empty())
    }

    /// A text setting, or a problem that says how to set it.
    pub fn require(&self, setting: &str) -> Result<&str, Problem> {
        self.text(setting).ok_or_else(|| {
            let hint = match self.fallbacks.iter().find(|(name, _)| name == setting) {
                Some((_, variable)) => {
                    format!("set it in the provider block, or export {variable}")
                }
                None => "set it in the provider block".to_owned(),
            };
            Problem::error(format!("the provider's `{setting}` is not set")).hint(hint)
        })
    }

    /// One of the submitter's variables, if the dialect asked for it.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let text = self.environment.get(name)?;
        (!text.is_empty()).then_some(text)
    }

    /// The contents of the file that a file setting names.
    pub fn file(&self, setting: &str) -> Option<&[u8]> {
        self.files.get(setting).map(Vec::as_slice)
    }
}

/// Reads a variable as Terraform's providers do.
fn parse(text: &str, ty: &Type) -> Option<Value> {
    match ty {
        Type::String => Some(text.into()),
        Type::Number => text.trim().parse::<Number>().ok().map(Value::from),
        Type::Bool => match text.trim().to_lowercase().as_str() {
            "1" | "t" | "true" => Some(true.into()),
            "0" | "f" | "false" => Some(false.into()),
            _ => None,
        },
        _ => Value::from_json(&serde_json::from_str(text).ok()?)
            .convert(ty)
            .ok(),
    }
}
