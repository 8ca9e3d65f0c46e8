//! Values as YAML. The layout is Terraform's to the byte, since a cloud-init document that
//! differed would show up as a change to the machine.

use underpin_values::{Value, View};

use crate::call::Outcome;
use crate::limits;

const FOLD_AFTER_COLUMN: usize = 80;
const MAX_SIMPLE_KEY_BYTES: usize = 128;

pub(super) fn document(value: &Value) -> Outcome {
    limits::check_spelled(value)?;
    let mut writer = Writer::default();
    writer.node(value, 0);
    writer.start_line(0);
    if matches!(value.view(), View::Null | View::Bool(_) | View::Number(_)) {
        writer.write("...\n");
    }
    Ok(writer.text.into())
}

#[derive(Default)]
struct Writer {
    text: String,
    column: usize,
}

impl Writer {
    fn write(&mut self, text: &str) {
        text.chars().for_each(|character| self.push(character));
    }

    fn push(&mut self, character: char) {
        self.text.push(character);
        self.column = if character == '\n' {
            0
        } else {
            self.column + 1
        };
    }

    fn start_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.push('\n');
        }
        self.write(&" ".repeat(indent));
    }

    /// Begins where the cursor is; further lines begin at `indent`.
    fn node(&mut self, value: &Value, indent: usize) {
        match value.view() {
            View::String(text) => self.string(text, indent.max(2)),
            _ if value.members().next().is_none() => self.write(&value.to_string()),
            _ => {
                for (position, (step, member)) in value.steps().enumerate() {
                    if position > 0 {
                        self.start_line(indent);
                    }
                    match step.name() {
                        Some(key) => self.entry(key, member, indent),
                        None => {
                            self.write("- ");
                            self.node(member, indent + 2);
                        }
                    }
                }
            }
        }
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) {
        if key.len() > MAX_SIMPLE_KEY_BYTES || key.contains(['\n', '\r']) {
            self.write("? ");
            self.string(key, indent + 2);
            self.start_line(indent);
            self.write(": ");
            return self.node(value, indent + 2);
        }
        self.quoted(key, None);
        self.push(':');
        let inner = if value.elements().is_empty() {
            indent + 2
        } else {
            indent
        };
        match value.members().next() {
            Some(_) => self.start_line(inner),
            None => self.push(' '),
        }
        self.node(value, inner);
    }

    fn string(&mut self, text: &str, indent: usize) {
        let fits_block = text.chars().all(|c| c == '\n' || is_printable(c))
            && !text.contains(" \n")
            && !text.ends_with(' ');
        if text.contains('\n') && fits_block {
            self.block(text, indent)
        } else {
            self.quoted(text, Some(indent))
        }
    }

    fn block(&mut self, text: &str, indent: usize) {
        self.write(if text.starts_with([' ', '\n']) {
            "|2"
        } else {
            "|"
        });
        self.write(match text.strip_suffix('\n') {
            None => "-\n",
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+\n",
            Some(_) => "\n",
        });
        for line in text.split_inclusive('\n') {
            if line != "\n" {
                self.start_line(indent);
            }
            self.write(line);
        }
    }

    fn quoted(&mut self, text: &str, fold_indent: Option<usize>) {
        self.push('"');
        for (offset, character) in text.char_indices() {
            let (before, after) = (&text[..offset], &text[offset + character.len_utf8()..]);
            let may_fold = character == ' '
                && !before.is_empty()
                && !before.ends_with(' ')
                && !after.is_empty();
            match fold_indent {
                Some(indent) if may_fold && self.column > FOLD_AFTER_COLUMN => {
                    self.start_line(indent);
                    if after.starts_with(' ') {
                        self.push('\\');
                    }
                }
                _ if is_printable(character) && !matches!(character, '"' | '\\') => {
                    self.push(character)
                }
                _ => self.write(&escape(character)),
            }
        }
        self.push('"');
    }
}

fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~' | '\u{a0}'..='\u{fffd}')
        && !matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn escape(character: char) -> String {
    let letter = match character {
        '"' | '\\' => character,
        '\0' => '0',
        '\x07' => 'a',
        '\x08' => 'b',
        '\t' => 't',
        '\n' => 'n',
        '\x0b' => 'v',
        '\x0c' => 'f',
        '\r' => 'r',
        '\x1b' => 'e',
        '\u{85}' => 'N',
        '\u{2028}' => 'L',
        '\u{2029}' => 'P',
        ..='\u{ff}' => return format!("\\x{:02X}", u32::from(character)),
        '\u{100}'..='\u{ffff}' => return format!("\\u{:04X}", u32::from(character)),
        _ => return format!("\\U{:08X}", u32::from(character)),
    };
    format!("\\{letter}")
}
