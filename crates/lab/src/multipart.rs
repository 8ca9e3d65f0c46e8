//! Bodies of the type `multipart/form-data`.

use std::sync::LazyLock;

use bytes::Bytes;
use regex::bytes::Regex;

use crate::simulator::Request;

static HEAD: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?s)^\r\nContent-Disposition: form-data; name="([^"]*)"(?:; filename="([^"]+)")?.*?\r\n\r\n"#;
    Regex::new(pattern).expect("the pattern is valid")
});

pub(crate) struct Part {
    pub(crate) name: String,
    /// A field's text, or a file's name.
    pub(crate) value: String,
    pub(crate) file: Option<Bytes>,
}

/// `None` if the body is of another type.
pub(crate) fn parts(request: &Request) -> Option<Vec<Part>> {
    let kind = request.header("content-type")?;
    let (_, boundary) = kind
        .strip_prefix("multipart/form-data")?
        .split_once("boundary=")?;
    let delimiter = format!("(\r\n)?--{}", regex::escape(boundary.trim_matches('"')));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    let part = |bytes: &[u8]| {
        let head = HEAD.captures(bytes)?;
        let (content, file_name) = (&bytes[head[0].len()..], head.get(2));
        Some(Part {
            name: text(&head[1]),
            value: text(file_name.map_or(content, |name| name.as_bytes())),
            file: file_name.map(|_| Bytes::copy_from_slice(content)),
        })
    };
    Some(
        Regex::new(&delimiter)
            .ok()?
            .split(&request.body)
            .filter_map(part)
            .collect(),
    )
}
