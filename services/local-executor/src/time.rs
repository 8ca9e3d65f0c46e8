//! `time_sleep` and `time_static`.

use crate::generated::Generator;
use crate::kind::{Kind, merged};
use jiff::{Timestamp, civil::DateTime};
use regex::Regex;
use std::sync::LazyLock;
use std::time::Duration;
use underpin_executor::{Dialect, Impact, Problem};
use underpin_values::{Schema, Type, Value};

pub(crate) const SLEEP: &str = "time_sleep";
const DURATIONS: [&str; 2] = ["create_duration", "destroy_duration"];
const PARTS: [&str; 7] = ["year", "month", "day", "hour", "minute", "second", "unix"];

pub(crate) static GENERATORS: [Generator; 2] = [
    Generator {
        kind: Kind {
            check: check_durations,
            impact: |argument, _, _| match argument {
                "triggers" => Impact::Replace,
                _ => Impact::Live,
            },
            ..Kind::new(SLEEP, || {
                let optional = |schema: Schema, name| schema.optional(name, Type::String);
                DURATIONS.into_iter().fold(triggered(), optional)
            })
        },
        draw: |_| Ok(Value::object([("id", now().into())])),
        import: import_sleep,
    },
    Generator {
        kind: Kind {
            complete: |config| match config.get("rfc3339").as_str().map(moment) {
                Some(Ok(moment)) => merged(config, &moment.without("rfc3339")),
                _ => config.clone(),
            },
            check: |config| match config.get("rfc3339").as_str() {
                Some(text) => moment(text).map(drop).map_err(|wrong| wrong.at("rfc3339")),
                None => Ok(()),
            },
            ..Kind::new("time_static", || {
                let schema = triggered().optional_computed("rfc3339", Type::String);
                let computed = |schema: Schema, name| schema.computed(name, Type::Number);
                PARTS.into_iter().fold(schema, computed)
            })
        },
        // A time that the files give has been completed, and takes precedence.
        draw: |_| moment(&now()),
        import: moment,
    },
];

pub(crate) fn dialect() -> Dialect {
    let dialect = Dialect::new("time").source("hashicorp/time");
    GENERATORS.iter().fold(dialect, |dialect, generator| {
        dialect.resource(generator.kind.name, (generator.kind.schema)())
    })
}

/// Waits for as long as this argument says, if it is set.
pub(crate) async fn sleep(attributes: &Value, argument: &str) -> Result<(), Problem> {
    if let Some(text) = attributes.get(argument).as_str() {
        tokio::time::sleep(duration(text).ok_or_else(|| not_a_duration(argument))?).await;
    }
    Ok(())
}

fn triggered() -> Schema {
    Schema::new()
        .computed("id", Type::String)
        .optional("triggers", Type::map(Type::String))
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

/// The attributes of a `time_static`. Its parts are those of the time's own zone.
fn moment(text: &str) -> Result<Value, Problem> {
    static RFC_3339: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d)(?:\.\d+)?(Z|[+-]\d\d:\d\d)$").unwrap()
    });
    let parse = || {
        let (_, [local, zone]) = RFC_3339.captures(text)?.extract();
        let instant: Timestamp = format!("{local}{zone}").parse().ok()?;
        Some((local.parse::<DateTime>().ok()?, instant))
    };
    let (local, instant) = parse().ok_or_else(|| {
        Problem::error("this is not a time in the format of RFC 3339")
            .hint("write it like 2030-01-31T08:00:00Z")
    })?;
    let numbers: [i64; 7] = [
        local.year().into(),
        local.month().into(),
        local.day().into(),
        local.hour().into(),
        local.minute().into(),
        local.second().into(),
        instant.as_second(),
    ];
    let parts = Value::object(PARTS.into_iter().zip(numbers.map(Value::from)));
    Ok(parts.with("id", text).with("rfc3339", text))
}

fn duration(text: &str) -> Option<Duration> {
    static DURATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([0-9]+(?:\.[0-9]+)?)(ms|s|m|h)$").unwrap());
    let (_, [number, unit]) = DURATION.captures(text)?.extract();
    let unit_seconds = match unit {
        "ms" => 0.001,
        "s" => 1.0,
        "m" => 60.0,
        _ => 3600.0,
    };
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? * unit_seconds).ok()
}

fn not_a_duration(argument: &str) -> Problem {
    Problem::error(format!("`{argument}` is not a duration"))
        .hint("write a number and one of ms, s, m and h, such as \"30s\"")
        .at(argument)
}

fn check_durations(config: &Value) -> Result<(), Problem> {
    if DURATIONS.iter().all(|name| config.get(name).is_null()) {
        return Err(Problem::error("this sleep has no duration")
            .hint("set `create_duration`, `destroy_duration` or both"));
    }
    DURATIONS
        .into_iter()
        .try_for_each(|name| match config.get(name).as_str().map(duration) {
            Some(None) => Err(not_a_duration(name)),
            _ => Ok(()),
        })
}

fn import_sleep(id: &str) -> Result<Value, Problem> {
    let (create, destroy) = id.split_once(',').ok_or_else(|| {
        Problem::error("the id of a `time_sleep` is its two durations")
            .hint("write it like `30s,1m`, or `30s,` to leave one out")
    })?;
    let given = DURATIONS.into_iter().zip([create, destroy]);
    let given = given.filter(|(_, text)| !text.is_empty());
    let durations = Value::object(given.map(|(name, text)| (name, text.into())));
    check_durations(&durations)?;
    Ok(durations.with("id", now()))
}
