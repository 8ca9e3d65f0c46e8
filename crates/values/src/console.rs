//! Values and types as `tofu console` prints them.

use std::fmt::Write;

use crate::{Type, Value, View};

impl Value {
    /// On several lines, and with the conversion that tells a list from a set or a tuple.
    pub fn to_console(&self) -> String {
        value(self, 0)
    }
}

impl Type {
    /// As the console's `type` function shows it.
    pub fn to_console(&self) -> String {
        match self {
            Type::Any => "dynamic".to_owned(),
            Type::List(element) | Type::Set(element) | Type::Map(element) => {
                let inner = match **element {
                    Type::Tuple(_) | Type::Object(_) => indented([element.to_console()]),
                    _ => element.to_console(),
                };
                format!("{}({inner})", self.name())
            }
            Type::Tuple(elements) => {
                let elements = elements.iter().map(Type::to_console);
                format!("tuple([{}])", indented(elements))
            }
            Type::Object(object) => {
                let attributes = object.attributes.iter();
                let attributes =
                    attributes.map(|(name, ty)| format!("{name}: {}", ty.to_console()));
                format!("object({{{}}})", indented(attributes))
            }
            _ => self.name().to_owned(),
        }
    }
}

fn indented(members: impl IntoIterator<Item = String>) -> String {
    let mut text = String::new();
    for member in members {
        let _ = write!(text, "\n    {},", member.replace('\n', "\n    "));
    }
    if text.is_empty() { text } else { text + "\n" }
}

fn value(shown: &Value, indent: usize) -> String {
    match shown.view() {
        View::Unknown => "(known after apply)".to_owned(),
        _ if shown.is_sensitive() => "(sensitive value)".to_owned(),
        View::Null => null(&shown.ty()),
        View::Bool(_) | View::Number(_) => shown.to_string(),
        View::String(text) if fits_heredoc(text) => heredoc(text, indent),
        View::String(text) => quoted(text),
        View::List(_) => format!("tolist([{}])", members(shown, indent)),
        View::Set(_) => format!("toset([{}])", members(shown, indent)),
        View::Tuple(_) => format!("[{}]", members(shown, indent)),
        View::Map(_) => format!("tomap({{{}}})", members(shown, indent)),
        View::Object(_) => format!("{{{}}}", members(shown, indent)),
    }
}

fn null(ty: &Type) -> String {
    match (ty, ty.element()) {
        (Type::Any, _) => "null".to_owned(),
        (_, Some(element)) => format!("to{}(null) /* of {} */", ty.name(), in_words(element)),
        _ if ty.is_primitive() => format!("to{}(null)", ty.name()),
        _ => format!("null /* {} */", ty.name()),
    }
}

fn in_words(ty: &Type) -> String {
    match (ty, ty.element()) {
        (Type::Any, _) => "dynamic".to_owned(),
        (_, Some(element)) => format!("{} of {}", ty.name(), in_words(element)),
        _ => ty.name().to_owned(),
    }
}

fn members(container: &Value, indent: usize) -> String {
    let (mut text, inner) = (String::new(), indent + 2);
    for (step, member) in container.steps() {
        let member = value(member, inner);
        let _ = match step.name() {
            Some(key) => write!(text, "\n{:inner$}{} = {member}", "", quoted(key)),
            None => write!(text, "\n{:inner$}{member},", ""),
        };
    }
    if text.is_empty() {
        text
    } else {
        format!("{text}\n{:indent$}", "")
    }
}

/// A heredoc cannot escape anything, and a terminal would obey what some characters say.
fn fits_heredoc(text: &str) -> bool {
    let is_harmless = |c: char| !c.is_control() || c == '\n' || c == '\t';
    text.contains('\n') && text.replace("\r\n", "").chars().all(is_harmless)
}

fn heredoc(text: &str, indent: usize) -> String {
    let mut marker = "EOT".to_owned();
    while text.split('\n').any(|line| line.trim() == marker) {
        marker.push('_');
    }
    let opening = if indent > 0 { "<<-" } else { "<<" };
    let new_line = format!("\n{:indent$}", "");
    format!("{opening}{marker}\n{text}\n{marker}").replace('\n', &new_line)
}

/// With the escapes of Go, which are not all the language's.
pub(crate) fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        let code = u32::from(character);
        let _ = match character {
            '"' | '\\' | '\n' | '\r' | '\t' => write!(quoted, "{}", character.escape_default()),
            '\x07' => write!(quoted, "\\a"),
            '\x08' => write!(quoted, "\\b"),
            '\x0b' => write!(quoted, "\\v"),
            '\x0c' => write!(quoted, "\\f"),
            _ if character.is_ascii_control() => write!(quoted, "\\x{code:02x}"),
            _ if is_printable(character) => write!(quoted, "{character}"),
            ..='\u{ffff}' => write!(quoted, "\\u{code:04x}"),
            _ => write!(quoted, "\\U{code:08x}"),
        };
    }
    quoted + "\""
}

/// Rust agrees with Go on this, but for a combining mark at the start of a string.
fn is_printable(character: char) -> bool {
    character.is_ascii() || String::from_iter(['a', character]).escape_debug().count() == 2
}
