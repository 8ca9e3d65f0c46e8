//! Addresses that stand for many instances: those of `-target`, `moved` and `removed`.

use std::fmt;
use std::str::FromStr;

use super::{
    AddressError, InstanceAddress, InstanceKey, Mode, ModulePath, ResourceAddress, Segment,
    or_refuse, segments,
};

/// An address is a list of these, in which a key follows each call and each resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Piece {
    Call(String),
    Resource(Mode, String, String),
    Key(Option<InstanceKey>),
    AnyKey,
}

/// The start of an address. It covers all that goes on from there.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Pattern(pub(crate) Vec<Piece>);

/// What `-target` names: a module, a resource, or one instance of either.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector(pub(crate) Pattern);

impl Pattern {
    /// A module or a resource as it is written. Without a last key, it covers all their instances.
    pub(crate) fn parse(segments: &[Segment]) -> Option<Self> {
        let mut pattern = match ModulePath::split(segments) {
            (module, []) => Self::from(&module),
            _ => Self::from(&InstanceAddress::parse(segments)?),
        };
        pattern.0.pop_if(|last| *last == Piece::Key(None));
        Some(pattern)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn then(&self, rest: &[Piece]) -> Self {
        Self([&self.0, rest].concat())
    }

    /// The calls and the resource: which block this is about.
    pub(crate) fn blocks(&self) -> impl DoubleEndedIterator<Item = &Piece> {
        self.0.iter().step_by(2)
    }

    /// This in every instance of every module on the way.
    pub(crate) fn with_any_keys(&self) -> Self {
        let pieces = self.blocks().cloned();
        Self(pieces.flat_map(|block| [block, Piece::AnyKey]).collect())
    }

    pub(crate) fn has_keys(&self) -> bool {
        self.0
            .iter()
            .any(|piece| matches!(piece, Piece::Key(Some(_))))
    }

    pub(crate) fn ends_in_key(&self) -> bool {
        self.len().is_multiple_of(2)
    }

    /// `None` for a module.
    pub(crate) fn mode(&self) -> Option<Mode> {
        match self.blocks().next_back() {
            Some(Piece::Resource(mode, ..)) => Some(*mode),
            _ => None,
        }
    }

    /// Whether some address starts with both.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let mut pairs = self.0.iter().zip(&other.0);
        pairs
            .all(|pair| matches!(pair, (Piece::AnyKey, _) | (_, Piece::AnyKey)) || pair.0 == pair.1)
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.len() <= other.len() && self.overlaps(other)
    }

    /// `None` unless this is the whole address of one instance.
    pub(crate) fn to_instance(&self) -> Option<InstanceAddress> {
        let mut module = ModulePath::default();
        for pair in self.0.chunks(2) {
            match pair {
                [Piece::Call(name), Piece::Key(key)] => module = module.child(name, key.clone()),
                [Piece::Resource(mode, type_name, name), Piece::Key(key)] => {
                    let resource = ResourceAddress::new(module, *mode, type_name, name);
                    return Some(resource.instance(key.clone()));
                }
                _ => break,
            }
        }
        None
    }
}

impl From<&ModulePath> for Pattern {
    fn from(path: &ModulePath) -> Self {
        let pieces = |(name, key): &Segment| [Piece::Call(name.clone()), Piece::Key(key.clone())];
        Self(path.0.iter().flat_map(pieces).collect())
    }
}

impl From<&ResourceAddress> for Pattern {
    fn from(address: &ResourceAddress) -> Self {
        let (type_name, name) = (address.type_name().to_owned(), address.name().to_owned());
        let mut pattern = Self::from(&address.module);
        pattern
            .0
            .push(Piece::Resource(address.mode, type_name, name));
        pattern
    }
}

impl From<&InstanceAddress> for Pattern {
    fn from(address: &InstanceAddress) -> Self {
        let mut pattern = Self::from(&address.resource);
        pattern.0.push(Piece::Key(address.key.clone()));
        pattern
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, piece)| {
            let dot = if position == 0 { "" } else { "." };
            match piece {
                Piece::Call(name) => write!(f, "{dot}module.{name}"),
                Piece::Resource(mode, type_name, name) => {
                    write!(f, "{dot}{}{type_name}.{name}", mode.prefix())
                }
                Piece::Key(Some(key)) => key.fmt(f),
                Piece::Key(None) | Piece::AnyKey => Ok(()),
            }
        })
    }
}

impl Selector {
    pub fn contains(&self, address: &InstanceAddress) -> bool {
        self.0.covers(&address.into())
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Selector {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        or_refuse(
            segments(text).and_then(|segments| Pattern::parse(&segments).map(Self)),
            text,
            "an address such as `module.a`, `proxmox_vm_qemu.web` or `proxmox_vm_qemu.web[0]`",
        )
    }
}
