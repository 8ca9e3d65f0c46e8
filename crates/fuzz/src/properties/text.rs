//! Any text survives being written in each way that the language has.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use underpin_language::InstanceAddress;
use underpin_values::{Value, quote};

use super::{for_each_seed, output_of, value_of};
use crate::TARGETS;

const PIECES: &[&str] = &[
    "a", "0", " ", "\"", "'", "\\", "\\n", "\n", "\t", "${", "%{", "}", "~", "#", "/*", ": ", "- ",
    "<<", "é", "雪", "🙂", "[", "]", ".", ",", "=", "true", "null",
];

fn draw(dice: &mut StdRng) -> String {
    let length = dice.random_range(0..12);
    (0..length).map(|_| *PIECES.choose(dice).unwrap()).collect()
}

fn without_templates(text: &str) -> String {
    text.replace("${", "$${").replace("%{", "%%{")
}

#[test]
fn quoted_and_encoded() {
    for_each_seed(|dice| {
        let text = draw(dice);
        let literal = quote(&text);
        for expression in [
            literal.clone(),
            format!("\"${{\"\"}}${{{literal}}}\""),
            format!("jsondecode(jsonencode({literal}))"),
            format!("yamldecode(yamlencode({{ k = [{literal}] }})).k[0]"),
            format!("base64decode(base64encode({literal}))"),
            format!("base64gunzip(base64gzip({literal}))"),
            format!("urldecode(urlencode({literal}))"),
        ] {
            assert_eq!(value_of(&expression).as_str(), Some(&*text), "{expression}");
        }
    });
}

#[test]
fn in_a_heredoc_with_either_line_ending() {
    for_each_seed(|dice| {
        let text = draw(dice);
        let file = format!(
            "output \"x\" {{\n  value = <<END\n{}\nEND\n}}",
            without_templates(&text)
        );
        for file in [format!("\u{feff}{}", file.replace('\n', "\r\n")), file] {
            assert_eq!(
                output_of("main.tf", &file),
                Value::string(format!("{text}\n"))
            );
        }
    });
}

#[test]
fn in_a_json_file() {
    for_each_seed(|dice| {
        let text = draw(dice);
        let literal = Value::string(without_templates(&text))
            .to_json_text()
            .unwrap();
        let file = format!(r#"{{"output": {{"x": {{"value": {literal}}}}}}}"#);
        assert_eq!(output_of("main.tf.json", &file), Value::string(text));
    });
}

#[test]
fn as_the_key_of_an_address() {
    for_each_seed(|dice| {
        let key = quote(&draw(dice));
        let text = format!("module.m[{key}].a_b.c[{key}]");
        assert_eq!(text.parse::<InstanceAddress>().unwrap().to_string(), text);
    });
}

/// Each target asserts for itself.
#[test]
fn as_input_to_every_fuzz_target() {
    for_each_seed(|dice| {
        let text = draw(dice);
        TARGETS
            .iter()
            .for_each(|target| (target.run)(text.as_bytes()));
    });
}
