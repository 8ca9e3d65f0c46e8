//! The `random_*` types.

mod bytes;
mod choices;
mod seeded;
mod text;
mod words;

use crate::generated::Generator;
use crate::kind::Kind;
use std::ops::RangeInclusive;
use underpin_executor::{Dialect, Impact, Problem};
use underpin_values::{Schema, Type, Value};

/// Of bytes, characters, words or elements.
const LENGTH_MAX: i64 = 65_536;

pub(crate) static GENERATORS: [Generator; 10] = [
    bytes::ID,
    bytes::BYTES,
    bytes::UUID,
    bytes::UUID4,
    bytes::UUID7,
    choices::INTEGER,
    choices::SHUFFLE,
    choices::PET,
    text::STRING,
    text::PASSWORD,
];

pub(crate) fn dialect() -> Dialect {
    let dialect = Dialect::new("random")
        .source("hashicorp/random")
        .schema_version("random_string", 2)
        .schema_version("random_password", 3);
    GENERATORS.iter().fold(dialect, |dialect, generator| {
        dialect.resource(generator.kind.name, (generator.kind.schema)())
    })
}

const fn kind(name: &'static str, schema: fn() -> Schema) -> Kind {
    Kind {
        impact,
        ..Kind::new(name, schema)
    }
}

fn keepers() -> Schema {
    Schema::new().optional("keepers", Type::map(Type::String))
}

/// Older providers stored no null keepers, and `""` for an unset `override_special`. Making up
/// for that is no reason to draw again.
fn impact(argument: &str, before: &Value, after: &Value) -> Impact {
    let is_cosmetic = match argument {
        "keepers" => {
            let (old, new) = (before.entries(), after.entries());
            let is_kept = |(key, value): (&String, &Value)| match old.get(key) {
                Some(old) => old.same_data(value),
                None => value.is_null(),
            };
            !after.is_unknown()
                && new.iter().all(is_kept)
                && old.keys().all(|key| new.contains_key(key))
        }
        "override_special" => before.as_str() == Some("") && after.is_null(),
        _ => false,
    };
    match is_cosmetic {
        true => Impact::Live,
        false => Impact::Replace,
    }
}

/// `None` if the argument is null or not known yet.
fn integer(config: &Value, name: &str, range: RangeInclusive<i64>) -> Result<Option<i64>, Problem> {
    let Some(number) = config.get(name).as_number() else {
        return Ok(None);
    };
    let fitting = number.to_i64().filter(|number| range.contains(number));
    fitting.map(Some).ok_or_else(|| {
        let (least, most) = range.into_inner();
        Problem::error(format!(
            "`{name}` must be a whole number from {least} to {most}"
        ))
        .at(name)
    })
}

fn length(config: &Value, name: &str, least: i64) -> Result<Option<usize>, Problem> {
    Ok(integer(config, name, least..=LENGTH_MAX)?.map(|length| length as usize))
}

fn wrong_id(wanted: &str) -> Problem {
    Problem::error("this id cannot be imported").hint(format!("give {wanted}"))
}

fn no_import(_: &str) -> Result<Value, Problem> {
    Err(Problem::error("this type cannot be imported").hint("let an apply draw a new value"))
}
