/// A PEM file as its parsers need it. A byte order mark would hide the block that follows it, and
/// files that were joined have one each.
pub fn pem_text(file: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(file.as_ref()).replace('\u{feff}', "")
}
