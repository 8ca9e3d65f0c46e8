//! The verdict of `validate`, in the shape of `terraform validate -json`.

use itertools::Itertools;
use serde_json::{Value, json};
use underpin_proto as pb;

pub(crate) fn validation_as_json(diagnostics: &[pb::Diagnostic]) -> String {
    let errors = diagnostics.iter().filter(|each| each.is_error()).count();
    let verdict = json!({
        "format_version": "1.0",
        "valid": errors == 0,
        "error_count": errors,
        "warning_count": diagnostics.len() - errors,
        "diagnostics": diagnostics.iter().map(diagnostic).collect::<Vec<_>>(),
    });
    format!("{verdict:#}\n")
}

/// The format has neither notes nor hints: a note is a warning, and a hint ends the detail.
fn diagnostic(diagnostic: &pb::Diagnostic) -> Value {
    let paragraphs = [&diagnostic.detail, &diagnostic.hint].into_iter();
    let mut json = json!({
        "severity": if diagnostic.is_error() { "error" } else { "warning" },
        "summary": diagnostic.summary,
        "detail": paragraphs.filter(|text| !text.is_empty()).join("\n\n"),
    });
    if !diagnostic.address.is_empty() {
        json["address"] = json!(diagnostic.address);
    }
    if let Some(location) = &diagnostic.location {
        json["range"] = range(location);
        if !location.source.is_empty() {
            json["snippet"] = json!({
                "context": null,
                "code": location.source.trim_end_matches(['\r', '\n']),
                "start_line": location.line,
                "highlight_start_offset": location.start,
                "highlight_end_offset": location.end,
                "values": [],
            });
        }
    }
    json
}

fn range(location: &pb::Location) -> Value {
    let marked = (location.source).get(location.start as usize..location.end as usize);
    let advance = |(line, column), character| match character {
        '\n' => (line + 1, 1),
        _ => (line, column + 1),
    };
    let start = (location.line, location.column);
    let end = marked.unwrap_or_default().chars().fold(start, advance);
    json!({
        "filename": location.file,
        "start": { "line": start.0, "column": start.1 },
        "end": { "line": end.0, "column": end.1 },
    })
}
