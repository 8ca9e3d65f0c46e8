//! `random_string` and `random_password`.

use super::{keepers, kind, length};
use crate::generated::Generator;
use crate::kind::{Kind, with_default};
use rand::seq::{IndexedRandom, SliceRandom};
use underpin_executor::Problem;
use underpin_values::{Schema, Type, Value};

const BCRYPT_COST: u32 = 10;

/// The switch of each class of characters, its minimum, and its members.
const CLASSES: [(&str, &str, &str); 4] = [
    ("upper", "min_upper", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
    ("lower", "min_lower", "abcdefghijklmnopqrstuvwxyz"),
    ("numeric", "min_numeric", "0123456789"),
    ("special", "min_special", "!@#$%&*()-_=+[]{}<>:?"),
];

pub(super) const STRING: Generator = Generator {
    kind: Kind {
        complete,
        check,
        ..kind("random_string", schema)
    },
    draw: |config| string(&draw(config)?),
    import: string,
};

pub(super) const PASSWORD: Generator = Generator {
    kind: Kind {
        complete,
        check,
        ..kind("random_password", || {
            schema()
                .sensitive("result")
                .computed("bcrypt_hash", Type::String)
                .sensitive("bcrypt_hash")
        })
    },
    draw: |config| password(&draw(config)?),
    import: password,
};

fn schema() -> Schema {
    let schema = keepers()
        .required("length", Type::Number)
        .optional_computed("number", Type::Bool)
        .deprecated("number", "use `numeric`")
        .optional("override_special", Type::String)
        .computed("id", Type::String)
        .computed("result", Type::String);
    CLASSES.iter().fold(schema, |schema, (switch, minimum, _)| {
        schema
            .optional_computed(switch, Type::Bool)
            .optional_computed(minimum, Type::Number)
    })
}

fn complete(config: &Value) -> Value {
    let config = with_default(config, "numeric", config.get("number"));
    let config = CLASSES.iter().fold(config, |config, (switch, minimum, _)| {
        with_default(&with_default(&config, switch, true), minimum, 0)
    });
    with_default(&config, "number", config.get("numeric"))
}

fn check(config: &Value) -> Result<(), Problem> {
    let switch = |name| config.get(name).as_bool();
    if switch("number")
        .zip(switch("numeric"))
        .is_some_and(|(old, new)| old != new)
    {
        return Err(Problem::error("`number` and `numeric` disagree")
            .hint("remove `number`, which is the older name")
            .at("number"));
    }
    if CLASSES.iter().all(|(name, ..)| switch(name) == Some(false)) {
        return Err(Problem::error("there are no characters to choose from")
            .hint("set one of `upper`, `lower`, `numeric` and `special` to true"));
    }
    let mut least = 0;
    for (_, minimum, _) in CLASSES {
        least += length(config, minimum, 0)?.unwrap_or_default();
    }
    match length(config, "length", 1)? {
        Some(length) if length < least => Err(Problem::error(
            "`length` is less than the sum of the `min_` arguments",
        )
        .at("length")),
        _ => Ok(()),
    }
}

/// As in the provider, a minimum holds even for a class that is switched off.
fn draw(config: &Value) -> Result<String, Problem> {
    let rng = &mut rand::rng();
    let (mut allowed, mut result) = (Vec::new(), Vec::<char>::new());
    for (switch, minimum, members) in CLASSES {
        let own = config.get("override_special").as_str();
        let own = own.filter(|own| switch == "special" && !own.is_empty());
        let members: Vec<char> = own.unwrap_or(members).chars().collect();
        let count = length(config, minimum, 0)?.unwrap_or_default();
        result.extend((0..count).filter_map(|_| members.choose(rng)));
        if config.get(switch).as_bool() == Some(true) {
            allowed.extend(members);
        }
    }
    let rest = result.len()..length(config, "length", 1)?.unwrap_or_default();
    result.extend(rest.filter_map(|_| allowed.choose(rng)));
    result.shuffle(rng);
    Ok(result.into_iter().collect())
}

fn string(result: &str) -> Result<Value, Problem> {
    let attributes = Value::object(["id", "result"].map(|name| (name, result.into())));
    Ok(attributes.with("length", result.chars().count()))
}

fn password(result: &str) -> Result<Value, Problem> {
    let hash = bcrypt::hash_with_result(result, BCRYPT_COST)
        .map_err(|error| Problem::error(format!("the password cannot be hashed: {error}")))?;
    let hash = hash.format_for_version(bcrypt::Version::TwoA);
    Ok(string(result)?.with("id", "none").with("bcrypt_hash", hash))
}
