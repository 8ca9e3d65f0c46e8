mod notation;

use underpin_values::{Type, Value};

use crate::{Answer, CallError, Context, Entry, Host, Question, lookup, names};
use notation::evaluate;

const FILES: [(&str, &[u8]); 5] = [
    ("conf/a.txt", "héllo\n".as_bytes()),
    ("conf/b.bin", b"\xff\x00"),
    ("conf/sub/c.txt", b"c"),
    ("conf/sub/deep/d.yml", b"d"),
    ("/home/me/key.pub", b"key"),
];

struct Workstation;

impl Host for Workstation {
    fn ask(&self, question: Question) -> Result<Answer, String> {
        Ok(match question {
            Question::ReadFile(path) if path.starts_with("locked") => {
                return Err(format!("{path} is not readable"));
            }
            Question::FindFile(path) => {
                Answer::Found(path == "locked" || FILES.iter().any(|file| file.0 == path))
            }
            Question::ReadFile(path) => Answer::File(
                FILES
                    .iter()
                    .find(|file| file.0 == path)
                    .map(|file| file.1.into()),
            ),
            Question::ListDirectory(path) if path.starts_with("loop") => Answer::Directory(Some(
                (0..200)
                    .map(|name| Entry {
                        name: name.to_string(),
                        is_directory: true,
                    })
                    .collect(),
            )),
            Question::ListDirectory(path) => {
                let inside = FILES
                    .iter()
                    .filter_map(|file| file.0.strip_prefix(&format!("{path}/")));
                let entries = inside.map(|rest| Entry {
                    name: rest.split('/').next().unwrap().to_owned(),
                    is_directory: rest.contains('/'),
                });
                Answer::Directory(Some(entries.collect()))
            }
            Question::HomeDirectory => Answer::Text("/home/me".into()),
            Question::WorkingDirectory => Answer::Text("/srv/site".into()),
            Question::Impure { function, .. } if function == "timestamp" => Answer::Unknown,
            Question::Impure { function, .. } if function == "uuid" => {
                Answer::Text("0f8fad5b-d9cb-469f-a165-70867728950e".into())
            }
            Question::Impure {
                function,
                call_site,
            } => Answer::Text(format!("{function} at {call_site}")),
            Question::Variables => unreachable!("no function reads variables"),
        })
    }
}

fn call(name: &str, arguments: &[Value]) -> Result<Value, CallError> {
    lookup(name).expect(name).call(
        arguments,
        &Context {
            host: &Workstation,
            call_site: "here",
        },
    )
}

/// Compares each result's `Debug` form, or its error, and reports all that differ.
fn check(table: &[(&str, &str)]) {
    let wrong = table.iter().filter_map(|(expression, expected)| {
        let found =
            evaluate(expression).map_or_else(|error| error.message, |value| format!("{value:?}"));
        (found != *expected).then(|| format!("{expression}\n  gives {found}\n  not   {expected}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn results_have_terraforms_types() {
    check(&[
        (
            "concat(tolist([1]), tolist([\"a\"]))",
            "[\"1\", \"a\"]: list(string)",
        ),
        (
            "concat([1], tolist([2]))",
            "[1, 2]: tuple([number, number])",
        ),
        ("keys(tomap({a = 1}))", "[\"a\"]: list(string)"),
        ("keys({a = 1})", "[\"a\"]: tuple([string])"),
        (
            "merge(tomap({a = 1}), tomap({b = 2}))",
            "{ a = 1, b = 2 }: map(number)",
        ),
        (
            "merge(tomap({a = 1}), null)",
            "{ a = 1 }: object({a = number})",
        ),
        ("zipmap([\"a\"], tolist([1]))", "{ a = 1 }: map(number)"),
        (
            "setproduct(toset([1]), [true])",
            "[[1, true]]: set(tuple([number, bool]))",
        ),
        ("one(range(0))", "null: number"),
    ]);
}

#[test]
fn a_result_is_known_whenever_the_unknowns_cannot_change_it() {
    check(&[
        ("upper(unknown)", "(known after apply): string"),
        ("jsonencode({a = unknown})", "(known after apply): string"),
        ("length([unknown, unknown])", "2: number"),
        ("length(toset([unknown, 1]))", "(known after apply): number"),
        (
            "keys(merge({a = unknown}, {b = 1}))",
            "[\"a\", \"b\"]: tuple([string, string])",
        ),
        ("lookup({a = 1}, \"a\", unknown)", "1: number"),
        ("coalesce(\"a\", unknown)", "\"a\": string"),
        ("coalesce(unknown, \"a\")", "(known after apply): string"),
        ("contains([unknown, 1], 1)", "true: bool"),
        ("contains([unknown, 1], 2)", "(known after apply): bool"),
        ("alltrue([unknown, false])", "false: bool"),
        ("length(flatten([[upper(unknown)], 1]))", "2: number"),
        ("flatten([unknown])", "(known after apply): any"),
        ("zipmap([unknown], [1])", "(known after apply): any"),
    ]);
}

#[test]
fn marks_follow_the_data() {
    const HIDDEN: &str = "(sensitive value)";
    check(&[
        ("upper(sensitive(unknown))", HIDDEN),
        ("join(\"\", [sensitive(1)])", HIDDEN),
        ("length(sensitive([1]))", HIDDEN),
        ("keys(sensitive({a = 1}))", HIDDEN),
        ("lookup({a = 1}, sensitive(\"a\"))", HIDDEN),
        ("zipmap([sensitive(\"a\")], [1])", HIDDEN),
        ("toset([sensitive(1), 2])", HIDDEN),
        ("flatten([sensitive([]), 2])", HIDDEN),
        ("contains([sensitive(1)], 2)", HIDDEN),
        ("coalesce(sensitive(\"\"), \"b\")", HIDDEN),
        ("length([sensitive(1)])", "1: number"),
        ("lookup({a = sensitive(1), b = 2}, \"b\")", "2: number"),
        (
            "merge({a = sensitive(1)}, {b = 2})",
            "{ a = (sensitive value), b = 2 }",
        ),
        ("concat([sensitive(1)], [2])", "[(sensitive value), 2]"),
        (
            "nonsensitive(sensitive([sensitive(1), 2]))",
            "[(sensitive value), 2]",
        ),
    ]);
}

#[test]
fn no_function_panics_or_shows_a_secret_whatever_its_arguments() {
    let secret = || Value::from("locked(%hunter2").marked();
    let samples = [
        secret(),
        Value::tuple([secret(), Value::empty_object()]),
        Value::tuple([secret()]),
        Value::object([("hunter2", Value::tuple([]))]).marked(),
        Value::null(Type::list(Type::String)),
        Value::UNKNOWN,
        "10.0.0.0/8".into(),
        0.into(),
        i64::MIN.into(),
    ];
    for name in names().filter(|name| *name != "nonsensitive") {
        for count in 0..=3 {
            for choice in 0..samples.len().pow(count) {
                let pick =
                    |place| samples[choice / samples.len().pow(place) % samples.len()].clone();
                let outcome = format!(
                    "{:?}",
                    call(name, &(0..count).map(pick).collect::<Vec<_>>())
                );
                assert!(
                    !outcome.to_lowercase().contains("hunter2"),
                    "{name}: {outcome}"
                );
            }
        }
    }
}

#[test]
fn the_host_answers_for_the_world_outside() {
    check(&[
        ("file(\"~/key.pub\")", "\"key\": string"),
        ("abspath(\"../x/.\")", "\"/srv/x\": string"),
        ("substr(uuid(), 0, 4)", "\"0f8f\": string"),
        ("plantimestamp()", "\"plantimestamp at here\": string"),
        ("timestamp()", "(known after apply): string"),
        ("fileexists(\"locked\")", "true: bool"),
        (
            "file(\"locked\")",
            "the function could not get its input: locked is not readable",
        ),
    ]);
}

#[test]
fn defaults_fill_nulls_at_any_depth() {
    check(&[
        (
            "defaults({a = tonumber(null), b = \"x\", c = tobool(null)}, {a = 1, b = 2})",
            "{ a = 1, b = \"x\", c = null }: object({a = number, b = string, c = bool})",
        ),
        (
            "defaults(tolist([{a = tostring(null)}, {a = \"x\"}]), {a = 1})",
            "[{ a = \"1\" }, { a = \"x\" }]: list(object({a = string}))",
        ),
        (
            "defaults({a = tolist(null)}, {})",
            "{ a = [] }: object({a = list(any)})",
        ),
        (
            "defaults({a = tostring(null), b = 2}, {a = sensitive(1)})",
            "{ a = (sensitive value), b = 2 }",
        ),
        ("defaults(unknown, {a = 1})", "(known after apply): any"),
        (
            "defaults({a = 1}, {b = 1})",
            "the value has no attribute for this default: b",
        ),
        (
            "defaults({a = 1}, {a = [1]})",
            "a default does not have the type of its value: a",
        ),
    ]);
}

#[test]
fn bcrypt_takes_its_salt_from_the_host() {
    let hash = || call("bcrypt", &["sésame".into(), 4.into()]).unwrap();
    assert!(bcrypt::verify("sésame", hash().as_str().unwrap()).unwrap());
    assert_eq!(hash(), hash());
}

#[test]
fn errors_name_the_cause() {
    check(&[
        ("lookup({})", "lookup takes 2 or 3 arguments, not 1"),
        (
            "join(\",\", [[1]])",
            "at [0]: a string is required, not a tuple",
        ),
        (
            "regex(\"(\", \"\")",
            "the regular expression is not valid: unclosed group",
        ),
        (
            "cidrhost(\"10.0.0.0/30\", 4)",
            "the host number does not fit in the prefix: 10.0.0.0/30 has hosts 0 to 3, not 4",
        ),
    ]);
    assert_eq!(
        evaluate("substr(\"a\", 0.5, 1)").unwrap_err().argument,
        Some(1)
    );
}

#[test]
fn a_byte_order_mark_does_not_change_a_document() {
    for (decode, text) in [
        ("jsondecode", "[1]"),
        ("yamldecode", "a: 1"),
        ("csvdecode", "a\n1"),
    ] {
        let clean = call(decode, &[text.into()]).unwrap();
        assert_eq!(
            call(decode, &[format!("\u{feff}{text}\r\n").into()]),
            Ok(clean)
        );
    }
}

#[test]
fn results_past_a_limit_are_refused() {
    let wide = "format(\"%9999s\", \"\")";
    let aliases: String = (1..40)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\\n", n - 1))
        .collect();
    let chain: String = (1..200)
        .map(|n| format!("a{n}: &a{n} [*a{}]\\n", n - 1))
        .collect();
    for expression in [
        "bcrypt(\"a\", 31)".to_owned(),
        "indent(1e15, \"\\n\")".to_owned(),
        "setproduct(range(1000), range(1000), range(1000))".to_owned(),
        "fileset(\"loop\", \"*/*/*\")".to_owned(),
        format!("replace({wide}, \" \", {wide})"),
        format!("replace({wide}, \"/ /\", {wide})"),
        format!("join({wide}, split(\"\", {wide}))"),
        format!("yamldecode(\"a0: &a0 1\\n{aliases}\")"),
        format!("yamldecode(\"a0: &a0 1\\n{chain}\")"),
        format!("yamldecode(\"{}1\")", "- ".repeat(200)),
    ] {
        let message = evaluate(&expression).unwrap_err().message;
        assert!(message.contains("the limit of"), "{expression}: {message}");
    }
}
