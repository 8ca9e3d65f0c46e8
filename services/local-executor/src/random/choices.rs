//! Choices among what is given: `random_integer`, `random_shuffle` and `random_pet`.

use super::seeded::Source;
use super::{integer, keepers, kind, length, no_import, words, wrong_id};
use crate::generated::Generator;
use crate::kind::{Kind, with_default};
use rand::seq::IteratorRandom;
use underpin_executor::Problem;
use underpin_values::{Type, Value};

pub(super) const INTEGER: Generator = Generator {
    kind: Kind {
        check: |config| span(config).map(drop),
        ..kind("random_integer", || {
            keepers()
                .required("min", Type::Number)
                .required("max", Type::Number)
                .optional("seed", Type::String)
                .computed("id", Type::String)
                .computed("result", Type::Number)
        })
    },
    draw: |config| {
        let (min, count) = span(config)?.ok_or_else(|| Problem::error("a bound is null"))?;
        Ok(number(
            min.wrapping_add_unsigned(source(config).below(count)),
        ))
    },
    import: |id| {
        let mut parts = id.splitn(4, ',');
        let mut next = || {
            let number = parts.next().and_then(|part| part.parse::<i64>().ok());
            number.ok_or_else(|| wrong_id("`result,min,max` or `result,min,max,seed`"))
        };
        let attributes = number(next()?).with("min", next()?).with("max", next()?);
        Ok(match parts.next() {
            Some(seed) => attributes.with("seed", seed),
            None => attributes,
        })
    },
};

pub(super) const SHUFFLE: Generator = Generator {
    kind: Kind {
        check: |config| length(config, "result_count", 0).map(drop),
        ..kind("random_shuffle", || {
            keepers()
                .required("input", Type::list(Type::String))
                .optional("result_count", Type::Number)
                .optional("seed", Type::String)
                .computed("id", Type::String)
                .computed("result", Type::list(Type::String))
        })
    },
    draw: |config| {
        let input = config.get("input").elements();
        let count = length(config, "result_count", 0)?.unwrap_or(input.len());
        let (mut source, mut result) = (source(config), Vec::new());
        while result.len() < count && !input.is_empty() {
            let order = source.permutation(input.len()).into_iter();
            result.extend(order.map(|index| input[index].clone()));
        }
        result.truncate(count);
        let result = Value::list(Type::String, result);
        Ok(Value::object([("id", "-".into()), ("result", result)]))
    },
    import: no_import,
};

pub(super) const PET: Generator = Generator {
    kind: Kind {
        complete: |config| with_default(&with_default(config, "length", 2), "separator", "-"),
        check: |config| length(config, "length", 0).map(drop),
        ..kind("random_pet", || {
            keepers()
                .optional_computed("length", Type::Number)
                .optional("prefix", Type::String)
                .optional_computed("separator", Type::String)
                .computed("id", Type::String)
        })
    },
    draw: |config| {
        let count = length(config, "length", 0)?.filter(|count| *count > 0);
        let word = |from_end| {
            let list = match from_end {
                0 => words::ANIMALS,
                1 => words::ADJECTIVES,
                _ => words::ADVERBS,
            };
            list.split_whitespace().choose(&mut rand::rng())
        };
        let prefix = config.get("prefix").as_str().filter(|it| !it.is_empty());
        let words = (0..count.unwrap_or(2)).rev().filter_map(word);
        let mut parts = Vec::from_iter(prefix);
        words.for_each(|word| parts.push(word));
        let separator = config.get("separator").as_str().unwrap_or_default();
        Ok(Value::object([("id", parts.join(separator).into())]))
    },
    import: no_import,
};

fn source(config: &Value) -> Source {
    Source::new(config.get("seed").as_str().unwrap_or_default())
}

fn number(result: i64) -> Value {
    Value::object([("id", result.to_string().into()), ("result", result.into())])
}

/// The least number and how many there are, once both bounds are known.
fn span(config: &Value) -> Result<Option<(i64, u64)>, Problem> {
    let bound = |name| integer(config, name, i64::MIN..=i64::MAX);
    let Some((min, max)) = bound("min")?.zip(bound("max")?) else {
        return Ok(None);
    };
    if max < min {
        return Err(Problem::error("`max` is less than `min`").at("max"));
    }
    match max.abs_diff(min).checked_add(1).filter(|n| *n <= 1 << 63) {
        Some(count) => Ok(Some((min, count))),
        None => Err(Problem::error("`min` and `max` span more than 2^63 numbers").at("max")),
    }
}
