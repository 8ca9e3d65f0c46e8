//! `moved`, `removed` and `import` blocks: what a configuration says about objects that exist.

use std::collections::HashMap;

use super::blocks::{Repetition, refuse_leftovers, take_flag, take_lifecycle};
use super::conditions::CheckBlock;
use super::provisioners::{Provisioning, When};
use super::{Configuration, Module, ProviderName, Resource};
use crate::address::{
    InstanceAddress, InstanceKey, Mode, ModulePath, Pattern, Piece, ResourceAddress, segments_of,
};
use crate::diagnostic::{Diagnostic, Location, Outcome, Report};
use crate::source::Span;
use crate::syntax::{Block, Expr};

/// Both ends are relative to the module, and either both or neither end in a key.
pub(crate) struct MovedBlock {
    pub(crate) header: Span,
    pub(crate) from: Pattern,
    pub(crate) to: Pattern,
}

pub(crate) struct RemovedBlock {
    pub(crate) header: Span,
    /// Relative to the module.
    pub(crate) from: Pattern,
    pub(crate) destroy: bool,
    pub(crate) provisioning: Provisioning,
}

pub(crate) struct ImportBlock {
    pub(crate) header: Span,
    pub(crate) to: Expr,
    /// What `to` names, whatever its keys come to.
    pub(crate) block: Pattern,
    pub(crate) id: Expr,
    pub(crate) repetition: Repetition,
    pub(crate) provider: Option<ProviderName>,
}

/// What a `removed` block asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Removal {
    /// Otherwise the object is forgotten, and left as it is.
    pub destroy: bool,
    pub location: Location,
}

impl Configuration {
    pub fn removal(&self, address: &InstanceAddress) -> Option<Removal> {
        self.removed_block(address).map(|(_, block)| Removal {
            destroy: block.destroy,
            location: block.header.location(),
        })
    }

    /// Whether the resource's block is written, whatever instances it and its modules have.
    pub fn declares(&self, address: &ResourceAddress) -> bool {
        self.resource(address).is_some()
    }

    /// The same for the calls that lead to a module.
    pub fn declares_module(&self, path: &ModulePath) -> bool {
        self.branches_along(0, &path.into()).count() > path.calls().count()
    }

    /// The block that names the address most closely, and the branch that holds it.
    pub(crate) fn removed_block(
        &self,
        address: &InstanceAddress,
    ) -> Option<(usize, &RemovedBlock)> {
        let address = Pattern::from(address);
        let candidates = self.branches_along(0, &address).enumerate();
        let covering = candidates.flat_map(|(depth, branch)| {
            let relative = Pattern(address.0[2 * depth..].to_vec());
            let blocks = self.tree[branch].module.removals.iter();
            blocks
                .filter(move |block| block.from.covers(&relative))
                .map(move |block| (2 * depth + block.from.len(), branch, block))
        });
        // Between equals, the choice that destroys nothing.
        let closest = covering.max_by_key(|(length, _, block)| (*length, !block.destroy));
        closest.map(|(_, branch, block)| (branch, block))
    }

    /// `start`, then the branch of each call in the pattern, as far as they are written.
    pub(crate) fn branches_along<'a>(
        &'a self,
        start: usize,
        pattern: &'a Pattern,
    ) -> impl Iterator<Item = usize> + 'a {
        let below = pattern.blocks().scan(start, |branch, block| {
            let Piece::Call(name) = block else {
                return None;
            };
            let calls = &self.tree[*branch].module.calls;
            let call = calls.iter().position(|call| call.name == *name)?;
            *branch = self.tree[*branch].children[call];
            Some(*branch)
        });
        std::iter::once(start).chain(below)
    }

    /// The branch that holds the last block of a pattern, if the calls before that are written.
    pub(crate) fn branch_holding(&self, start: usize, pattern: &Pattern) -> Option<usize> {
        let depth = pattern.blocks().count().checked_sub(1)?;
        self.branches_along(start, pattern).nth(depth)
    }

    pub(crate) fn resource(&self, address: &ResourceAddress) -> Option<(usize, &Resource)> {
        let branch = self.branch_holding(0, &address.into())?;
        let mut resources = self.tree[branch].module.resources.iter();
        let wanted = (address.name(), address.type_name(), address.mode());
        resources
            .find(|each| (each.name.as_str(), each.type_name.text.as_str(), each.mode) == wanted)
            .map(|resource| (branch, resource))
    }

    /// Every instance of a branch's module.
    pub(crate) fn pattern_of(&self, branch: usize) -> Pattern {
        match self.call_of(branch) {
            Some((caller, call)) => self
                .pattern_of(caller)
                .then(&[Piece::Call(call.name.clone()), Piece::AnyKey]),
            None => Pattern::default(),
        }
    }
}

impl Module {
    /// To be called once the resources are decoded.
    pub(super) fn decode_statements(&mut self, blocks: Vec<Block>, report: &mut Report) {
        for block in blocks {
            let outcome = self.decode_statement(block, report);
            report.ok(outcome);
        }
        let checks = self.checks.iter();
        let checks = checks.map(|check| (format!("check {}", check.name), &check.header));
        let sources = self.resources.iter().filter(|each| each.mode == Mode::Data);
        let sources = sources.map(|data| {
            let name = format!("data {}.{}", data.type_name.text, data.name);
            (name, &data.header)
        });
        let mut declared = HashMap::new();
        for (name, header) in checks.chain(sources) {
            if let Some(first) = declared.insert(name.clone(), header) {
                let error = header.error(format!("`{name}` is declared twice"));
                report.push(error.detail(format!("It is first declared at {first}.")));
            }
        }
    }

    fn decode_statement(&mut self, block: Block, report: &mut Report) -> Outcome<()> {
        match block.kind.text.as_str() {
            "moved" => self.moves.push(MovedBlock::decode(block, report)?),
            "removed" => self.removals.push(RemovedBlock::decode(block, report)?),
            "import" => self.imports.push(ImportBlock::decode(block, report)?),
            _ => {
                let (check, data) = CheckBlock::decode(block, report)?;
                self.checks.push(check);
                self.resources.extend(data);
            }
        }
        Ok(())
    }
}

impl MovedBlock {
    fn decode(mut block: Block, report: &mut Report) -> Outcome<Self> {
        let (header, known) = (block.header(), ["from", "to"]);
        let [from, to] = known.map(|name| block.body.take(name));
        refuse_leftovers(&block.body, "a `moved` block", &known, report);
        let (from, to) = from
            .zip(to)
            .ok_or_else(|| header.error("a `moved` block needs `from` and `to`"))?;
        let (mut from, mut to) = (fixed_address(&from)?, fixed_address(&to)?);
        if from.mode() != to.mode() {
            let noun = |end: &Pattern| end.mode().map_or("module", Mode::noun);
            let summary = format!("a {} cannot become a {}", noun(&from), noun(&to));
            return Err(header.error(summary).into());
        }
        // Beside a key, an address without one means the only instance.
        match (from.ends_in_key(), to.ends_in_key()) {
            (true, false) => to.0.push(Piece::Key(None)),
            (false, true) => from.0.push(Piece::Key(None)),
            _ => {}
        }
        if from == to {
            return Err(header
                .error(format!("this moves `{from}` to itself"))
                .into());
        }
        Ok(Self { header, from, to })
    }
}

impl RemovedBlock {
    fn decode(mut block: Block, report: &mut Report) -> Outcome<Self> {
        let header = block.header();
        let body = &mut block.body;
        let written = body.take("from");
        let provisioning = Provisioning::take(body, report);
        let mut lifecycle = take_lifecycle(body)?;
        let destroy = take_flag(&mut lifecycle, "destroy")?;
        refuse_leftovers(&lifecycle, "`lifecycle`", &["destroy"], report);
        let known = ["from", "lifecycle", "provisioner", "connection"];
        refuse_leftovers(body, "a `removed` block", &known, report);

        let written = written.ok_or_else(|| header.error("a `removed` block needs `from`"))?;
        let from = fixed_address(&written)?;
        if from.has_keys() {
            let error = written
                .span
                .error("`removed` takes a whole block, not one instance");
            return Err(error.hint("leave the keys out").into());
        }
        if from.mode() == Some(Mode::Data) {
            let error = written.span.error("a data source needs no `removed` block");
            return Err(error.hint("delete this block").into());
        }
        if destroy.is_none() {
            let warning = Diagnostic::warning(format!("`{from}` will be forgotten, not destroyed"));
            let hint = "say which is meant, with `lifecycle { destroy = false }` or `true`";
            report.push(warning.at(&header).hint(hint));
        }
        let destroy = destroy.unwrap_or(false);
        for provisioner in &provisioning.provisioners {
            let refuse = |summary| Err(provisioner.header.error(summary).into());
            if provisioner.when != When::Destroy {
                return refuse("a provisioner in a `removed` block needs `when = destroy`");
            } else if from.mode().is_none() {
                return refuse("a module cannot have provisioners");
            } else if !destroy {
                let summary = "this provisioner will not run, because nothing is destroyed";
                report.push(Diagnostic::warning(summary).at(&provisioner.header));
            }
        }
        Ok(Self {
            header,
            from: from.with_any_keys(),
            destroy,
            provisioning,
        })
    }
}

impl ImportBlock {
    fn decode(mut block: Block, report: &mut Report) -> Outcome<Self> {
        let (header, known) = (block.header(), ["to", "id", "for_each", "provider"]);
        let [to, id, for_each, provider] = known.map(|name| block.body.take(name));
        refuse_leftovers(&block.body, "an `import` block", &known, report);
        let (to, id) = to
            .zip(id)
            .ok_or_else(|| header.error("an `import` block needs `to` and `id`"))?;
        let to = to.as_reference().unwrap_or(to);
        let pattern = address(&to, |_| Ok(InstanceKey::Index(0)))?;
        if pattern.mode() != Some(Mode::Managed) {
            return Err(to.span.error("only a resource can be imported").into());
        }
        Ok(Self {
            header,
            to,
            block: pattern.with_any_keys(),
            id,
            repetition: for_each.map_or(Repetition::Once, Repetition::ForEach),
            provider: provider.as_ref().map(ProviderName::decode).transpose()?,
        })
    }
}

fn fixed_address(written: &Expr) -> Outcome<Pattern> {
    address(written, |index| {
        let key = index.literal().and_then(InstanceKey::of);
        let summary = "this key must be written as a whole number or a string";
        key.ok_or_else(|| written.span.error(summary).into())
    })
}

/// The module or resource that an expression spells, given what each of its indexes stands for.
pub(crate) fn address(
    written: &Expr,
    key_of: impl FnMut(&Expr) -> Outcome<InstanceKey>,
) -> Outcome<Pattern> {
    let segments = match written.as_reference() {
        Some(reference) => segments_of(&reference, key_of)?,
        None => None,
    };
    let pattern = segments.and_then(|segments| Pattern::parse(&segments));
    pattern.ok_or_else(|| {
        let error = written
            .span
            .error("expected the address of a resource or a module");
        error
            .hint("such as `proxmox_vm_qemu.web[0]` or `module.a`")
            .into()
    })
}
