//! What a request wants of a plan, with its options read and checked against each other.

use std::collections::{BTreeMap, BTreeSet};

use underpin_language::{InstanceAddress, Mode, Selector};
use underpin_proto as pb;

use super::Problems;
use super::stored::Stored;
use crate::diagnostics::parse_option;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Make the objects match the files.
    Converge,
    Destroy,
    /// Make state match the objects.
    Refresh,
    /// Adopt the objects that the request names, and nothing else.
    Import,
}

pub(super) struct Scope {
    pub(super) purpose: Purpose,
    pub(super) targets: Vec<Selector>,
    pub(super) replace: BTreeSet<InstanceAddress>,
    /// Ids, by the address that each is to get.
    pub(super) imports: BTreeMap<InstanceAddress, String>,
}

impl Scope {
    pub(super) fn of(request: &pb::PlanRequest) -> Result<Self, Problems> {
        let options = request.options.clone().unwrap_or_default();
        let given = |flag, is_given: bool| is_given.then_some(flag);
        let refresh_only = given("`-refresh-only`", options.refresh_only);
        let import = given("an import", !options.imports.is_empty());
        at_most_one([
            given("`-destroy`", request.destroy),
            refresh_only,
            given("`-replace`", !options.replace.is_empty()),
            import,
        ])?;
        at_most_one([
            refresh_only,
            given("`-refresh=false`", request.skip_refresh),
        ])?;
        at_most_one([import, given("`-target`", !options.targets.is_empty())])?;

        let purpose = if request.destroy {
            Purpose::Destroy
        } else if options.refresh_only {
            Purpose::Refresh
        } else if import.is_some() {
            Purpose::Import
        } else {
            Purpose::Converge
        };
        let imports = (options.imports.iter())
            .map(|import| Ok((managed("import", &import.address)?, import.id.clone())));
        Ok(Self {
            purpose,
            targets: all(&options.targets, |text| parse_option("-target", text))?,
            replace: all(&options.replace, |text| managed("-replace", text))?,
            imports: imports.collect::<Result<_, Problems>>()?,
        })
    }

    pub(super) fn is_narrowed(&self) -> bool {
        !self.targets.is_empty() || self.purpose == Purpose::Import
    }

    /// Whether a target names it. Without targets, all is named.
    pub(super) fn names(&self, address: &InstanceAddress) -> bool {
        self.targets.is_empty() || self.targets.iter().any(|target| target.contains(address))
    }

    /// A move is stored whole or not at all, so the targets must name both of its ends.
    pub(super) fn split_moves(&self, stored: &Stored) -> Option<pb::Diagnostic> {
        let ends = stored
            .iter()
            .filter_map(|object| Some([object.moved_from.as_ref()?, &object.address]));
        let missing: BTreeSet<String> = (ends.flatten())
            .filter(|address| !self.names(address))
            .map(|address| format!("-target='{}'", address.resource()))
            .collect();
        let flags = Vec::from_iter(missing).join(" ");
        (!flags.is_empty()).then(|| {
            pb::Diagnostic::error("`-target` leaves out objects that are moved")
                .with_hint(format!("plan without targets, or add {flags}"))
        })
    }

    /// What to say about the options, given the addresses that the plan covers.
    pub(super) fn warnings(&self, planned: &[&InstanceAddress]) -> Vec<pb::Diagnostic> {
        let idle = |option: String| {
            pb::Diagnostic::warning(format!("`{option}` names nothing in this plan")).with_hint(
                "`underpin state list` shows the addresses; an instance needs its key, in quotes for the shell",
            )
        };
        let targets = (self.targets.iter())
            .filter(|target| !planned.iter().any(|address| target.contains(address)))
            .map(|target| idle(format!("-target={target}")));
        let replace = (self.replace.iter())
            .filter(|address| !planned.contains(address))
            .map(|address| idle(format!("-replace={address}")));
        let partial = (!self.targets.is_empty()).then(|| {
            pb::Diagnostic::warning("`-target` leaves the rest of the stack out of this plan")
                .with_detail("Other resources and outputs may not match the files afterwards.")
                .with_hint("plan without it once this is applied")
        });
        targets.chain(replace).chain(partial).collect()
    }
}

fn at_most_one<const N: usize>(options: [Option<&str>; N]) -> Result<(), Problems> {
    let mut given = options.into_iter().flatten();
    match (given.next(), given.next()) {
        (Some(one), Some(other)) => Err(vec![
            pb::Diagnostic::error(format!("{one} and {other} do not go together"))
                .with_hint("leave one of them out"),
        ]),
        _ => Ok(()),
    }
}

fn all<T, All: FromIterator<T>>(
    texts: &[String],
    parse: impl Fn(&str) -> Result<T, Problems>,
) -> Result<All, Problems> {
    texts.iter().map(|text| parse(text)).collect()
}

fn managed(option: &str, text: &str) -> Result<InstanceAddress, Problems> {
    let address: InstanceAddress = parse_option(option, text)?;
    if address.mode() == Mode::Data {
        let problem = format!("`{option}` needs a resource, but `{address}` is a data source");
        return Err(vec![pb::Diagnostic::error(problem)]);
    }
    Ok(address)
}
