//! What the files ask of a file.

use std::time::Duration;

use underpin_executor::Problem;
use underpin_values::{Path, Value};
use url::Url;

use super::Form;
use crate::api::FileId;
use crate::companions::filled;

/// Proxmox reads no more of a snippet, and an undo keeps the old one in the journal.
pub(super) const SNIPPET_BYTES_MAX: u64 = 1 << 20;
const PADDED_BYTES_MAX: u64 = 64 << 20;
const CHECKSUMS: [&str; 6] = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];
const COMPRESSIONS: [&str; 4] = ["gz", "lzo", "zst", "bz2"];

/// `id`, `node` and `source` are `None` while they are unknown.
pub(super) struct Spec {
    pub(super) id: Option<FileId>,
    pub(super) node: Option<String>,
    pub(super) source: Option<Source>,
    /// In octal.
    pub(super) mode: Option<String>,
    pub(super) patience: Duration,
}

#[derive(PartialEq, Eq)]
pub(super) enum Source {
    Raw(Vec<u8>),
    Local {
        path: String,
        sha256: Option<String>,
    },
    Url(Download),
}

#[derive(PartialEq, Eq)]
pub(super) struct Download {
    pub(super) url: String,
    /// The algorithm, and the sum.
    pub(super) checksum: Option<(String, String)>,
    pub(super) compression: Option<String>,
    pub(super) verify: bool,
}

impl Source {
    /// Whether both name the same content.
    pub(super) fn is_like(&self, other: &Source) -> bool {
        match (self, other) {
            (Source::Url(a), Source::Url(b)) => {
                (&a.url, &a.checksum, &a.compression) == (&b.url, &b.checksum, &b.compression)
            }
            _ => self == other,
        }
    }
}

impl Form {
    /// The argument that lets a file which is not ours be overwritten.
    pub(super) fn overwrite_argument(self) -> &'static str {
        match self {
            Form::File => "overwrite",
            Form::Download => "overwrite_unmanaged",
        }
    }

    /// The arguments that say what the file holds, the main ones first.
    pub(super) fn source_arguments(self) -> Vec<Path> {
        let nested = |(block, name): (&str, &str)| Path::attribute(block).join(0).join(name);
        match self {
            Form::File => [
                ("source_raw", "data"),
                ("source_file", "path"),
                ("source_raw", "resize"),
                ("source_file", "checksum"),
            ]
            .map(nested)
            .into(),
            Form::Download => [
                "url",
                "checksum",
                "checksum_algorithm",
                "decompression_algorithm",
            ]
            .map(Path::attribute)
            .into(),
        }
    }
}

impl Spec {
    pub(super) fn of(form: Form, body: &Value) -> Result<Spec, Problem> {
        let (name, source, timeout, seconds) = match form {
            Form::File => {
                let (name, source) = file(body)?;
                (name, source, "timeout_upload", 1800)
            }
            Form::Download => {
                let (name, source) = download(body)?;
                (name, source, "upload_timeout", 600)
            }
        };
        let content = content_type(body, name.as_deref())?;
        let storage = body.get("datastore_id").as_str();
        let id = (storage.zip(content).zip(name)).map(|((storage, content), name)| FileId {
            storage: storage.to_owned(),
            content: content.to_owned(),
            name,
        });
        let spec = Spec {
            id,
            node: body.get("node_name").as_str().map(str::to_owned),
            source,
            mode: mode(body)?,
            patience: Duration::from_secs(
                body.get(timeout)
                    .as_u64()
                    .filter(|it| *it > 0)
                    .unwrap_or(seconds)
                    .min(1 << 20),
            ),
        };
        match (content, &spec.source) {
            (Some("snippets"), Some(Source::Url(_))) => {
                Err(Problem::error("a snippet cannot come from a URL")
                    .hint("give its text in a `source_raw` block"))
            }
            (Some("snippets"), Some(Source::Raw(bytes))) => {
                check_snippet_size(bytes.len() as u64).map(|()| spec)
            }
            _ => Ok(spec),
        }
    }

    /// Whether Proxmox would give a new file this very name.
    pub(super) fn check_name(&self) -> Result<(), Problem> {
        let Some(id @ FileId { name, .. }) = &self.id else {
            return Ok(());
        };
        let lower = name.to_lowercase();
        let endings: &[&str] = match id.content.as_str() {
            "iso" => &[".iso", ".img"],
            "vztmpl" => &[".tar", ".tar.gz", ".tar.xz", ".tar.zst", ".tar.bz2"],
            "import" => &[".ova", ".qcow2", ".raw", ".vmdk"],
            _ => &[""],
        };
        let rule = if name.is_empty() || name.len() > 255 || name.starts_with('.') {
            "have 1 to 255 bytes, and not start with a dot".to_owned()
        } else if name.contains(|c: char| c == '/' || c.is_control()) {
            "hold no `/` and no control character".to_owned()
        } else if !id.is_snippet() && !name.chars().all(is_kept) {
            "hold only letters, digits, `.`, `_` and `-`".to_owned()
        } else if !endings.iter().any(|ending| lower.ends_with(ending)) {
            format!("end in {}", endings.join(" or "))
        } else {
            return Ok(());
        };
        Err(Problem::error(format!(
            "{name:?} cannot name a file of the type {}",
            id.content
        ))
        .hint(format!("set `file_name`, which must {rule}")))
    }
}

pub(super) fn check_snippet_size(bytes: u64) -> Result<(), Problem> {
    if bytes <= SNIPPET_BYTES_MAX {
        return Ok(());
    }
    Err(Problem::error(format!(
        "a snippet may have at most {SNIPPET_BYTES_MAX} bytes"
    ))
    .hint("let the guest fetch what is large"))
}

fn is_kept(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

type Named = (Option<String>, Option<Source>);

fn file(body: &Value) -> Result<Named, Problem> {
    let (raw, file) = (body.get("source_raw"), body.get("source_file"));
    match (raw.elements(), file.elements()) {
        _ if raw.is_unknown() || file.is_unknown() => Ok((None, None)),
        ([raw], []) => {
            let name = raw.get("file_name").as_str().map(str::to_owned);
            let data = raw
                .get("data")
                .as_str()
                .filter(|_| !raw.get("resize").is_unknown());
            let padded = data.map(|data| padded(data, raw.get("resize").as_u64().unwrap_or(0)));
            Ok((name, padded.transpose()?.map(Source::Raw)))
        }
        ([], [file]) => {
            let path = file.get("path").as_str();
            let url = path.filter(|it| it.starts_with("http://") || it.starts_with("https://"));
            let base = match url {
                Some(url) => Some(name_in(
                    url,
                    Path::attribute("source_file").join(0).join("path"),
                )?),
                None => path
                    .and_then(|path| path.rsplit('/').next())
                    .map(str::to_owned),
            };
            let sha256 = filled(file, "checksum").map(str::to_lowercase);
            let source = path
                .filter(|_| file.is_wholly_known())
                .map(|path| match url {
                    None => Source::Local {
                        path: path.to_owned(),
                        sha256,
                    },
                    Some(url) => Source::Url(Download {
                        url: url.to_owned(),
                        checksum: sha256.map(|sum| ("sha256".to_owned(), sum)),
                        compression: None,
                        verify: file.get("insecure").as_bool() != Some(true),
                    }),
                });
            Ok((chosen_name(file, base), source))
        }
        _ => Err(Problem::error(
            "a file needs one `source_raw` or one `source_file` block",
        )),
    }
}

fn padded(data: &str, size: u64) -> Result<Vec<u8>, Problem> {
    let (mut bytes, own) = (data.as_bytes().to_vec(), data.len() as u64);
    if size != 0 && !(own..=PADDED_BYTES_MAX).contains(&size) {
        let summary = format!("`resize` must be from the data's {own} bytes to {PADDED_BYTES_MAX}");
        return Err(
            Problem::error(summary).at_path(Path::attribute("source_raw").join(0).join("resize"))
        );
    }
    bytes.resize(size.max(own) as usize, b' ');
    Ok(bytes)
}

fn download(body: &Value) -> Result<Named, Problem> {
    let choice = |argument: &str, choices: &[&str]| match filled(body, argument) {
        Some(text) if !choices.contains(&text) => Err(Problem::error(format!(
            "`{argument}` must be one of {}",
            choices.join(", ")
        ))
        .at(argument)),
        text => Ok(text.map(str::to_owned)),
    };
    choice("content_type", &["iso", "vztmpl", "import"])?;
    let algorithm = choice("checksum_algorithm", &CHECKSUMS)?;
    let compression = choice("decompression_algorithm", &COMPRESSIONS)?;
    let url = body.get("url").as_str();
    let base = url
        .map(|url| name_in(url, Path::attribute("url")))
        .transpose()?;
    let name = chosen_name(body, base);
    let is_known = |path: &Path| !body.at(path).is_some_and(Value::is_unknown);
    let Some(url) = url.filter(|_| Form::Download.source_arguments().iter().all(is_known)) else {
        return Ok((name, None));
    };
    let sum = filled(body, "checksum").map(str::to_lowercase);
    if sum.is_some() && algorithm.is_none() {
        return Err(Problem::error("`checksum` needs a `checksum_algorithm`").at("checksum"));
    }
    let download = Download {
        url: url.to_owned(),
        checksum: algorithm.zip(sum),
        compression,
        verify: body.get("verify").as_bool() != Some(false),
    };
    Ok((name, Some(Source::Url(download))))
}

fn chosen_name(body: &Value, fallback: Option<String>) -> Option<String> {
    let name = filled(body, "file_name").map(str::to_owned).or(fallback);
    name.filter(|_| !body.get("file_name").is_unknown())
}

/// The last part of a URL's path, with what Proxmox would not keep replaced as it does.
fn name_in(url: &str, argument: Path) -> Result<String, Problem> {
    let parsed = Url::parse(url)
        .ok()
        .filter(|it| matches!(it.scheme(), "http" | "https"));
    let parsed = parsed
        .ok_or_else(|| Problem::error("this is not an http or https URL").at_path(argument))?;
    let last = parsed.path().rsplit('/').next().unwrap_or_default();
    Ok(last.replace(|c| !is_kept(c), "_"))
}

fn content_type<'a>(body: &'a Value, name: Option<&str>) -> Result<Option<&'a str>, Problem> {
    let refuse = |summary: String| {
        Err(Problem::error(summary)
            .hint("set `content_type` to snippets, iso, vztmpl or import")
            .at("content_type"))
    };
    match (filled(body, "content_type"), name) {
        (Some(known @ ("snippets" | "iso" | "vztmpl" | "import")), _) => Ok(Some(known)),
        (Some(other), _) => refuse(format!("files of the type {other:?} are not supported")),
        (None, Some(name)) if !body.get("content_type").is_unknown() => {
            // The provider goes by the source's own name.
            let file = body.get("source_file").elements().first();
            let path = file.and_then(|file| filled(file, "path"));
            match path.and_then(type_by_ending).or(type_by_ending(name)) {
                None => refuse(format!(
                    "the name {name:?} does not tell the type of its content"
                )),
                guess => Ok(guess),
            }
        }
        (None, _) => Ok(None),
    }
}

fn type_by_ending(name: &str) -> Option<&'static str> {
    match name.to_lowercase().rsplit('.').collect::<Vec<_>>()[..] {
        ["gz" | "xz" | "zst", "tar", _, ..] => Some("vztmpl"),
        ["qcow2" | "raw" | "vmdk", _, ..] => Some("import"),
        ["iso" | "img", _, ..] => Some("iso"),
        ["yaml" | "yml", _, ..] => Some("snippets"),
        _ => None,
    }
}

pub(super) fn mode(body: &Value) -> Result<Option<String>, Problem> {
    let parse = |text| {
        let bits = u32::from_str_radix(text, 8)
            .ok()
            .filter(|bits| *bits <= 0o777);
        let problem = || Problem::error("`file_mode` must be an octal mode, such as \"0755\"");
        bits.map(|bits| format!("{bits:o}"))
            .ok_or_else(|| problem().at("file_mode"))
    };
    filled(body, "file_mode").map(parse).transpose()
}
