//! The objects and outputs at one moment, as a tree of modules.

use std::collections::BTreeMap;

use underpin_language::{AddressError, InstanceAddress, InstanceKey, Mode, ModulePath};
use underpin_values::Value;

use super::{flags, without_empty};

pub(super) type Outputs = BTreeMap<String, Value>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Instance {
    address: InstanceAddress,
    deposed: String,
    provider: String,
}

pub(super) struct Object {
    module: String,
    pub(super) json: Value,
}

#[derive(Default)]
struct Module {
    resources: Vec<Value>,
    children: BTreeMap<String, Module>,
}

impl Instance {
    /// `provider` is the address of a configuration, such as `provider["SOURCE"].alias`.
    pub(super) fn new(address: &str, provider: &str, deposed: &str) -> Result<Self, AddressError> {
        Ok(Self {
            address: address.parse()?,
            deposed: deposed.to_owned(),
            provider: provider.rsplit('"').nth(1).unwrap_or_default().to_owned(),
        })
    }

    pub(super) fn is_data(&self) -> bool {
        self.address.mode() == Mode::Data
    }

    pub(super) fn module(&self) -> String {
        self.address.resource().module().to_string()
    }

    pub(super) fn deposed(&self) -> &str {
        &self.deposed
    }

    /// The members that say which instance is meant.
    pub(super) fn identity(&self) -> Vec<(&'static str, Value)> {
        let mode = if self.is_data() { "data" } else { "managed" };
        let index = match self.address.key() {
            Some(InstanceKey::Index(index)) => (*index).into(),
            Some(InstanceKey::Name(name)) => name.into(),
            None => Value::NULL,
        };
        let mut members = vec![
            ("address", self.address.to_string().into()),
            ("mode", mode.into()),
            ("type", self.address.type_name().into()),
            ("name", self.address.resource().name().into()),
            ("provider_name", self.provider.as_str().into()),
        ];
        members.extend((!index.is_null()).then_some(("index", index)));
        members
    }

    pub(super) fn holding(&self, attributes: &Value, depends_on: &[String]) -> Object {
        let optional = [
            ("deposed_key", self.deposed().into()),
            ("depends_on", Value::string_list(depends_on)),
        ];
        let json = self.identity().into_iter();
        let json = json.fold(without_empty(optional), |all, (name, it)| {
            all.with(name, it)
        });
        Object {
            module: self.module(),
            json: json
                .with("values", flags::known(attributes))
                .with("sensitive_values", flags::sensitive(attributes)),
        }
    }
}

pub(super) fn values(objects: Vec<Object>, outputs: &Outputs) -> Value {
    let mut root = Module::default();
    for object in objects {
        let holder = lineage(&object.module).fold(&mut root, |module, address| {
            module.children.entry(address.to_owned()).or_default()
        });
        holder.resources.push(object.json);
    }
    let outputs = outputs.iter().map(|(name, value)| (name, output(value)));
    without_empty([("outputs", Value::object(outputs))])
        .with("root_module", root.json(String::new()))
}

/// The addresses of the modules that lead to this one, and its own.
fn lineage(module: &str) -> impl Iterator<Item = &str> {
    let ends = module.match_indices(".module.").map(|(at, _)| at);
    // A key may hold that text too.
    (ends.chain([module.len()]).map(|end| &module[..end]))
        .filter(|start| !start.is_empty() && start.parse::<ModulePath>().is_ok())
}

impl Module {
    fn json(self, address: String) -> Value {
        let children = self.children.into_iter();
        let children = children.map(|(address, child)| child.json(address));
        without_empty([
            ("address", address.into()),
            ("resources", Value::tuple(self.resources)),
            ("child_modules", Value::tuple(children)),
        ])
    }
}

fn output(value: &Value) -> Value {
    let output = Value::object([("sensitive", value.contains_sensitive().into())]);
    if !value.is_wholly_known() {
        return output;
    }
    (output.with("value", value)).with("type", Value::from_json(&value.ty().to_json()))
}
