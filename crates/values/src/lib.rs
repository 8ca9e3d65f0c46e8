//! The values of the Terraform language: typed, possibly unknown, possibly sensitive.
//!
//! A [`Value`] is immutable and cheap to clone. Whatever is read out of a sensitive value is
//! sensitive too, and neither `Display` nor `Debug` shows it.

mod binary;
mod console;
mod convert;
mod display;
mod equality;
mod json;
mod marks;
mod number;
mod outlook;
mod path;
mod schema;
mod set;
#[cfg(test)]
mod tests;
mod types;
mod value;

pub use convert::ConversionError;
pub use display::{is_identifier, quote};
pub use json::UnknownInJson;
pub use number::{Number, NumberError};
pub use path::{Path, Step};
pub use schema::{Attribute, NestedBlock, Nesting, Schema};
pub use types::{ObjectType, Type};
pub use value::{Value, View};
