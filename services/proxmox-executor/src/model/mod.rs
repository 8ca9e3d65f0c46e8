//! One model of a VM, which every dialect is lowered to.
//!
//! A [`Spec`] is a flat map from [`Field`] to what the files want there. A [`Delta`] is what
//! separates it from a [`Live`] VM. Invariant: no I/O and no dialect's word in here.

mod delta;
mod field;
mod kind;
mod property;
mod spec;
mod syntax;

pub(crate) use delta::{Baseline, Change, Delta, Effect};
pub(crate) use field::{Field, Live};
pub(crate) use kind::{Kind, PASSWORD};
pub(crate) use property::{Properties, Size, Volume};
pub(crate) use spec::{Omitted, Setting, Source, Spec, Want};
