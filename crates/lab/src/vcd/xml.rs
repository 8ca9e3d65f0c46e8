//! XML as an owned tree. Names carry a fixed prefix per namespace, whatever the sender chose.

use std::fmt::{Display, Write};
use std::str::FromStr;

use quick_xml::escape::escape;

use super::error::{Error, Result};

const VCLOUD: &str = "http://www.vmware.com/vcloud/v1.5";
const PREFIXES: [(&str, &str); 5] = [
    ("vcloud", VCLOUD),
    ("ovf", "http://schemas.dmtf.org/ovf/envelope/1"),
    (
        "rasd",
        "http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2/CIM_ResourceAllocationSettingData",
    ),
    ("vmw", "http://www.vmware.com/schema/ovf"),
    ("xsi", "http://www.w3.org/2001/XMLSchema-instance"),
];
const DEPTH_MAX: usize = 32;

/// Attributes that hold a path here and a full URL on the wire.
pub(super) const URL_ATTRIBUTES: [&str; 9] = [
    "href",
    "container",
    "vdc",
    "org",
    "catalog",
    "catalogItem",
    "object",
    "storageProfile",
    "vcloud:storageProfileHref",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Element {
    pub(super) name: String,
    pub(super) attributes: Vec<(String, String)>,
    pub(super) text: String,
    pub(super) children: Vec<Element>,
}

pub(super) fn element(name: &str) -> Element {
    Element {
        name: name.to_owned(),
        ..Element::default()
    }
}

pub(super) fn leaf(name: &str, text: impl Display) -> Element {
    Element {
        text: text.to_string(),
        ..element(name)
    }
}

/// An OVF section, which always starts with `Info`.
pub(super) fn section(name: &str, info: &str) -> Element {
    element(name).with(leaf("ovf:Info", info))
}

impl Element {
    pub(super) fn parse(body: &[u8]) -> Result<Self> {
        let malformed = |cause: &dyn Display| Error::bad_request(format!("Bad request: {cause}"));
        let text = str::from_utf8(body).map_err(|error| malformed(&error))?;
        let document = roxmltree::Document::parse(text).map_err(|error| malformed(&error))?;
        Self::from_node(document.root_element(), 0)
    }

    fn from_node(node: roxmltree::Node, depth: usize) -> Result<Self> {
        if depth > DEPTH_MAX {
            return Err(Error::bad_request("The document is nested too deeply."));
        }
        let tag = node.tag_name();
        Ok(Self {
            name: match tag.namespace() {
                Some(VCLOUD) => tag.name().to_owned(),
                other => qualified(other.unwrap_or_default(), tag.name()),
            },
            attributes: node
                .attributes()
                .map(|attribute| {
                    let name = match attribute.namespace() {
                        Some(namespace) => qualified(namespace, attribute.name()),
                        None => attribute.name().to_owned(),
                    };
                    (name, attribute.value().to_owned())
                })
                .collect(),
            text: node.text().unwrap_or_default().to_owned(),
            children: node
                .children()
                .filter(roxmltree::Node::is_element)
                .map(|child| Self::from_node(child, depth + 1))
                .collect::<Result<_>>()?,
        })
    }

    pub(super) fn set(mut self, name: &str, value: impl Display) -> Self {
        self.attributes.retain(|(key, _)| key != name);
        self.attributes.push((name.to_owned(), value.to_string()));
        self
    }

    pub(super) fn with(mut self, child: Self) -> Self {
        self.children.push(child);
        self
    }

    pub(super) fn with_all(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    pub(super) fn attribute(&self, name: &str) -> Option<&str> {
        let (_, value) = self.attributes.iter().find(|(key, _)| key == name)?;
        Some(value)
    }

    pub(super) fn required_attribute(&self, name: &str) -> Result<&str> {
        self.attribute(name).ok_or_else(|| {
            Error::bad_request(format!(
                "cvc-complex-type.4: Attribute '{name}' must appear on element '{}'.",
                self.name
            ))
        })
    }

    pub(super) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The first element at a path such as `MemoryResourceMb/Configured`.
    pub(super) fn find(&self, path: &str) -> Option<&Self> {
        path.split('/').try_fold(self, |parent, name| {
            parent.children.iter().find(|child| child.name == name)
        })
    }

    pub(super) fn text_at(&self, path: &str) -> Option<&str> {
        self.find(path).map(|found| found.text.as_str())
    }

    pub(super) fn value<T: FromStr>(&self, path: &str) -> Result<Option<T>> {
        self.text_at(path).map(|text| parse(text, path)).transpose()
    }

    pub(super) fn required<T: FromStr>(&self, path: &str) -> Result<T> {
        parse(self.text_at(path).unwrap_or_default(), path)
    }

    pub(super) fn flag(&self, path: &str) -> Result<Option<bool>> {
        self.text_at(path)
            .map(|text| boolean(text, path))
            .transpose()
    }

    pub(super) fn attribute_flag(&self, name: &str) -> Result<Option<bool>> {
        self.attribute(name)
            .map(|text| boolean(text, name))
            .transpose()
    }

    /// The whole document, for a client that knows the server as `origin`.
    pub(super) fn into_document(mut self, origin: &str) -> String {
        if self.attribute("xmlns").is_none() {
            self = self.set("xmlns", VCLOUD);
        }
        for (prefix, namespace) in PREFIXES {
            self = self.set(&format!("xmlns:{prefix}"), namespace);
        }
        let mut document = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_owned();
        self.write(origin, &mut document);
        document
    }

    fn write(&self, origin: &str, out: &mut String) {
        let _ = write!(out, "<{}", self.name);
        for (name, value) in &self.attributes {
            let is_path = URL_ATTRIBUTES.contains(&name.as_str()) && value.starts_with('/');
            let origin = escape(if is_path { origin } else { "" });
            // A parser would turn these into spaces.
            let value = escape_text(value)
                .replace('\n', "&#10;")
                .replace('\t', "&#9;");
            let _ = write!(out, " {name}=\"{origin}{value}\"");
        }
        let _ = write!(out, ">{}", escape_text(&self.text));
        for child in &self.children {
            child.write(origin, out);
        }
        let _ = write!(out, "</{}>", self.name);
    }
}

fn escape_text(text: &str) -> String {
    escape(text).replace('\r', "&#13;")
}

fn qualified(namespace: &str, name: &str) -> String {
    match PREFIXES.iter().find(|(_, known)| *known == namespace) {
        Some((prefix, _)) => format!("{prefix}:{name}"),
        None => format!("{{{namespace}}}{name}"),
    }
}

pub(super) fn parse<T: FromStr>(text: &str, place: &str) -> Result<T> {
    text.trim().parse().map_err(|_| {
        Error::bad_request(format!(
            "cvc-datatype-valid.1.2.1: '{text}' is not a valid value for '{place}'."
        ))
    })
}

fn boolean(text: &str, place: &str) -> Result<bool> {
    match text.trim() {
        "1" => Ok(true),
        "0" => Ok(false),
        word => parse(word, place),
    }
}
