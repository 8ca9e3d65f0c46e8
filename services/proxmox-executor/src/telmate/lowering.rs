//! From a resource's body to the model: the steps that all releases share.

use std::time::Duration;

use underpin_executor::Problem;
use underpin_values::{Path, Value};

use super::argument::{Argument, Form, VGA, parts};
use crate::model::{Field, Kind, Omitted, Setting, Source, Spec, Template, Want};

static ABSENT: Value = Value::NULL;

/// The body of the resource or of a block in it, and its place.
#[derive(Clone)]
pub(super) struct Block<'a> {
    pub(super) body: &'a Value,
    pub(super) path: Path,
}

impl<'a> Block<'a> {
    pub(super) fn root(body: &'a Value) -> Self {
        let path = Path::new();
        Block { body, path }
    }

    pub(super) fn absent() -> Self {
        Block::root(&ABSENT)
    }

    pub(super) fn get(&self, name: &str) -> &'a Value {
        self.body.get(name)
    }

    pub(super) fn text(&self, name: &str) -> Option<&'a str> {
        self.get(name).as_str().filter(|text| !text.is_empty())
    }

    pub(super) fn is_true(&self, name: &str) -> bool {
        self.get(name).as_bool() == Some(true)
    }

    /// Whether an argument says anything, or may once it is known.
    pub(super) fn has(&self, name: &str) -> bool {
        let value = self.get(name);
        let says = Form::Positive.want(value).is_some();
        says || !value.elements().is_empty()
    }

    /// A block that can be written once. Its body is null if it is left out.
    pub(super) fn only(&self, name: &str) -> Block<'a> {
        let blocks = self.get(name);
        let absent = if blocks.is_unknown() { blocks } else { &ABSENT };
        let body = blocks.elements().first().unwrap_or(absent);
        let path = self.path.join(name).join(0);
        Block { body, path }
    }

    pub(super) fn is_written(&self) -> bool {
        !self.body.is_null()
    }

    fn each(&self, name: &str) -> impl Iterator<Item = (usize, Block<'a>)> + use<'a> {
        let list = self.path.join(name);
        let bodies = self.get(name).elements().iter().enumerate();
        bodies.map(move |(position, body)| {
            let path = list.join(position);
            (position, Block { body, path })
        })
    }
}

#[derive(Default)]
pub(super) struct Lowering {
    pub(super) spec: Spec,
    problems: Vec<Problem>,
}

impl Lowering {
    /// `patience` is the argument that limits the wait for the guest agent, and its default.
    pub(super) fn begin(vm: &Block, patience: (&str, u64)) -> Lowering {
        let flag = |name| vm.get(name).as_bool().unwrap_or(true);
        let patience = Duration::from_secs(vm.get(patience.0).as_u64().unwrap_or(patience.1));
        let may_have_agent = vm.get("agent").is_unknown() || vm.get("agent").as_u64() == Some(1);
        let mut lowering = Lowering::default();
        let spec = &mut lowering.spec;
        spec.id = Setting {
            argument: Path::attribute("vmid"),
            declared: Form::Positive.want(vm.get("vmid")),
            omitted: Omitted::Keep,
            written: vm.get("vmid").clone(),
        };
        spec.may_restart = flag("automatic_reboot");
        spec.agent_patience =
            (may_have_agent && flag("define_connection_info")).then_some(patience);
        lowering.source(vm);
        for name in ["clone", "iso", "cicustom", "force_recreate_on_change_of"] {
            lowering.made_with(vm, name, "".into());
        }
        lowering.made_with(vm, "clone_id", 0.into());
        lowering.made_with(vm, "full_clone", true.into());
        lowering.made_with(vm, "pxe", false.into());
        for (_, block) in lowering.list(vm, "vga", Kind::Vga) {
            lowering.device("vga", &block, parts("vga", VGA));
        }
        lowering
    }

    pub(super) fn finish(mut self) -> (Spec, Vec<Problem>) {
        self.problems.extend(self.spec.problems());
        (self.spec, self.problems)
    }

    pub(super) fn refuse(&mut self, argument: Path, complaint: &str, hint: &str) {
        let problem = Problem::error(format!("`{argument}` {complaint}"));
        self.problems.push(problem.hint(hint).at_path(argument));
    }

    pub(super) fn without_effect(&mut self, argument: Path, reason: &str, hint: &str) {
        let problem = Problem::warning(format!("`{argument}` has no effect: {reason}"));
        self.problems.push(problem.hint(hint).at_path(argument));
    }

    pub(super) fn require(&mut self, block: &Block, names: &[&str]) {
        for name in names {
            if Form::Text.want(block.get(name)).is_none() {
                self.refuse(block.path.join(*name), "must not be empty", "");
            }
        }
    }

    /// Refuses all but the first of several ways to say one thing.
    pub(super) fn at_most_one(&mut self, block: &Block, names: &[&str]) {
        let is_set = |name: &&&str| block.has(name) && !block.get(name).is_unknown();
        let mut written = names.iter().filter(is_set);
        if let Some(first) = written.next() {
            for name in written {
                self.conflict(block.path.join(*name), &block.path.join(*first));
            }
        }
    }

    fn conflict(&mut self, argument: Path, other: &Path) {
        let complaint = format!("conflicts with `{other}`");
        self.refuse(argument, &complaint, "keep only one of them");
    }

    /// Notes an argument that replaces the VM. Spelling out its default replaces nothing.
    fn made_with(&mut self, block: &Block, name: &str, default: Value) {
        let value = block.get(name);
        let is_default = Form::Text.want(value) == Form::Text.want(&default);
        let value = if is_default {
            Value::NULL
        } else {
            value.clone()
        };
        self.spec.origin.insert(block.path.join(name), value);
    }

    pub(super) fn settings(&mut self, block: &Block, arguments: Vec<Argument>) {
        for argument in arguments {
            let (written, ty) = (block.get(&argument.name), argument.form.ty());
            let setting = Setting {
                argument: block.path.join(argument.name.as_str()),
                declared: argument.want(written),
                omitted: argument.omitted,
                written: match written {
                    _ if written.is_null() => Value::null(ty),
                    _ if block.body.is_unknown() => Value::unknown(ty),
                    _ => written.clone(),
                },
            };
            self.insert(argument.field, setting);
        }
    }

    /// Sets a field that no argument spells out.
    pub(super) fn imply(&mut self, field: Field, argument: Path, declared: Option<Want>) {
        let written = match &declared {
            Some(Want::Unknown) => Value::unknown(Form::Text.ty()),
            Some(Want::Is(text)) => text.into(),
            _ => Value::null(Form::Text.ty()),
        };
        let setting = Setting {
            argument,
            declared,
            omitted: Omitted::Clear,
            written,
        };
        self.insert(field, setting);
    }

    /// Of two spellings, the one that says more counts. An unknown may yet turn out null.
    fn insert(&mut self, field: Field, setting: Setting) {
        let weight = |setting: &Setting| match setting.declared {
            None => 0,
            Some(Want::Unknown) => 1,
            Some(_) => 2,
        };
        match self.spec.settings.get(&field) {
            Some(other) if weight(other) == 2 && weight(&setting) == 2 => {
                let other = other.argument.clone();
                self.conflict(setting.argument, &other);
            }
            Some(other) if weight(other) >= weight(&setting) => {}
            _ => drop(self.spec.settings.insert(field, setting)),
        }
    }

    /// The blocks of a name, as far as they are known.
    pub(super) fn list<'a>(
        &mut self,
        parent: &Block<'a>,
        name: &str,
        kind: Kind,
    ) -> Vec<(usize, Block<'a>)> {
        if parent.get(name).is_unknown() {
            self.undecided(kind, parent.path.join(name));
        }
        parent.each(name).collect()
    }

    pub(super) fn undecided(&mut self, kind: Kind, block: Path) {
        self.spec.unknown_devices.push((kind, block));
    }

    /// The key of a block that is numbered by its `id`, or without one by its position.
    pub(super) fn numbered(
        &mut self,
        stem: &str,
        position: usize,
        block: &Block,
    ) -> Option<String> {
        let id = block.get("id");
        if id.is_unknown() {
            self.undecided(Kind::of(stem), block.path.clone());
            return None;
        }
        let number = if id.is_null() {
            Some(position as u64)
        } else {
            id.as_u64()
        };
        if number.is_none() {
            self.refuse(
                block.path.join("id"),
                "must be a whole number from 0 up",
                "",
            );
        }
        Some(format!("{stem}{}", number?))
    }

    pub(super) fn device(&mut self, key: &str, block: &Block, arguments: Vec<Argument>) {
        if let Some(other) = self.spec.devices.get(key) {
            let complaint = format!("would be {key}, which `{other}` is already");
            return self.refuse(block.path.clone(), &complaint, "give each its own number");
        }
        self.settings(block, arguments);
        self.spec.devices.insert(key.to_owned(), block.path.clone());
    }

    fn source(&mut self, vm: &Block) {
        let ways = ["clone", "clone_id", "iso", "pxe"];
        self.at_most_one(vm, &ways);
        let clone = |template, name| Source::Clone {
            template,
            full: vm.get("full_clone").as_bool().unwrap_or(true),
            argument: Path::attribute(name),
        };
        let mut inputs = ways.iter().chain(&["full_clone"]);
        self.spec.source = if inputs.any(|name| vm.get(name).is_unknown()) {
            Source::Unknown
        } else if let Some(name) = vm.text("clone") {
            clone(Template::Named(name.to_owned()), "clone")
        } else if let Some(Want::Is(id)) = Form::Positive.want(vm.get("clone_id")) {
            match id.parse() {
                Ok(id) => clone(Template::Id(id), "clone_id"),
                Err(_) => return self.refuse(vm.path.join("clone_id"), "is not a VM's id", ""),
            }
        } else if let Some(iso) = vm.text("iso") {
            let iso = Some((iso.to_owned(), Path::attribute("iso")));
            Source::Blank { iso }
        } else if vm.is_true("pxe") {
            Source::Blank { iso: None }
        } else {
            Source::Unstated
        };

        let boots_from_network = vm.text("boot").is_some_and(|boot| boot.contains('n'));
        if vm.is_true("pxe") && !boots_from_network && !vm.get("boot").is_unknown() {
            let hint = "set `boot` to something like \"order=scsi0;net0\"";
            let complaint = "needs a network card in the boot order";
            self.refuse(Path::attribute("pxe"), complaint, hint);
        }
    }
}
