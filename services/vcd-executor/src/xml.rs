//! XML documents that can be read, edited and sent back.
//!
//! Servers choose their own prefixes, so names here always use those of [`NAMESPACES`].

use std::collections::BTreeMap;
use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesStart, BytesText, Event};

const VCLOUD: &str = "http://www.vmware.com/vcloud/v1.5";
const NAMESPACES: [(&str, &str); 5] = [
    ("vcloud", VCLOUD),
    ("ovf", "http://schemas.dmtf.org/ovf/envelope/1"),
    (
        "rasd",
        "http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2/CIM_ResourceAllocationSettingData",
    ),
    ("vmw", "http://www.vmware.com/schema/ovf"),
    ("xsi", "http://www.w3.org/2001/XMLSchema-instance"),
];

/// It has no `Debug`, because it may hold passwords.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Element {
    pub(crate) name: String,
    pub(crate) text: String,
    pub(crate) children: Vec<Element>,
    attributes: BTreeMap<String, String>,
}

static ABSENT: Element = Element {
    name: String::new(),
    text: String::new(),
    children: Vec::new(),
    attributes: BTreeMap::new(),
};

/// Reading. What is absent reads as empty.
impl Element {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Element> {
        let document = roxmltree::Document::parse(str::from_utf8(bytes).ok()?).ok()?;
        Some(Element::from_node(document.root_element()))
    }

    fn from_node(node: roxmltree::Node) -> Element {
        let prefixed = |uri: Option<&str>, name: &str| match NAMESPACES
            .iter()
            .find(|(_, known)| Some(*known) == uri)
        {
            Some((prefix, _)) => format!("{prefix}:{name}"),
            None => name.to_owned(),
        };
        let tag = node.tag_name();
        let children = node.children().filter(roxmltree::Node::is_element);
        let children: Vec<_> = children.map(Element::from_node).collect();
        let text = node.text().filter(|_| children.is_empty());
        let attributes = node.attributes();
        Element {
            name: prefixed(tag.namespace().filter(|uri| *uri != VCLOUD), tag.name()),
            text: text.unwrap_or_default().to_owned(),
            attributes: attributes
                .map(|it| (prefixed(it.namespace(), it.name()), it.value().to_owned()))
                .collect(),
            children,
        }
    }

    pub(crate) fn exists(&self) -> bool {
        !self.name.is_empty()
    }

    pub(crate) fn attribute(&self, name: &str) -> &str {
        self.attributes.get(name).map_or("", String::as_str)
    }

    pub(crate) fn is(&self, flag: &str) -> bool {
        self.attribute(flag) == "true"
    }

    /// The first descendant at a path such as `Children/Vm`.
    pub(crate) fn at(&self, path: &str) -> &Element {
        self.all(path).next().unwrap_or(&ABSENT)
    }

    /// Every descendant at a path.
    pub(crate) fn all(&self, path: &str) -> std::vec::IntoIter<&Element> {
        let mut found = vec![self];
        for name in path.split('/') {
            let children = found.into_iter().flat_map(|parent| &parent.children);
            found = children.filter(|child| child.name == name).collect();
        }
        found.into_iter()
    }

    pub(crate) fn text_at(&self, path: &str) -> &str {
        &self.at(path).text
    }

    pub(crate) fn number_at(&self, path: &str) -> Option<i64> {
        self.text_at(path).trim().parse().ok()
    }

    pub(crate) fn flag_at(&self, path: &str) -> bool {
        self.text_at(path).trim() == "true"
    }
}

/// Building and editing.
impl Element {
    pub(crate) fn new(name: &str) -> Element {
        Element {
            name: name.to_owned(),
            ..Element::default()
        }
    }

    pub(crate) fn leaf(name: &str, text: impl ToString) -> Element {
        Element {
            text: text.to_string(),
            ..Element::new(name)
        }
    }

    pub(crate) fn section(name: &str) -> Element {
        Element::new(name).with(Element::new("ovf:Info"))
    }

    pub(crate) fn reference(name: &str, href: &str) -> Element {
        Element::new(name).having("href", href)
    }

    pub(crate) fn having(mut self, attribute: &str, value: impl ToString) -> Element {
        self.attributes
            .insert(attribute.to_owned(), value.to_string());
        self
    }

    pub(crate) fn with(self, child: Element) -> Element {
        self.with_all([child])
    }

    pub(crate) fn with_leaf(self, name: &str, text: impl ToString) -> Element {
        self.with(Element::leaf(name, text))
    }

    pub(crate) fn with_all(mut self, children: impl IntoIterator<Item = Element>) -> Element {
        self.children.extend(children);
        self
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.children.retain(|child| child.name != name);
    }

    /// Replaces a child, or adds it where `order`, the names in the schema's sequence, wants it.
    pub(crate) fn put(&mut self, order: &str, child: Element) {
        if let Some(old) = self.children.iter_mut().find(|old| old.name == child.name) {
            *old = child;
            return;
        }
        let earlier: Vec<_> = order
            .split_whitespace()
            .take_while(|name| *name != child.name)
            .collect();
        let precedes = |old: &Element| old.name == "ovf:Info" || earlier.contains(&&*old.name);
        let position = self.children.iter().rposition(precedes);
        self.children
            .insert(position.map_or(0, |last| last + 1), child);
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let declare = |root: Element, (prefix, uri)| root.having(&format!("xmlns:{prefix}"), uri);
        let root = NAMESPACES
            .into_iter()
            .fold(self.clone().having("xmlns", VCLOUD), declare);
        let mut writer = Writer::new(Vec::new());
        root.write(&mut writer)
            .expect("writing to memory cannot fail");
        writer.into_inner()
    }

    fn write(&self, writer: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let mut start = BytesStart::new(self.name.as_str());
        for (name, value) in &self.attributes {
            start.push_attribute((name.as_str(), value.as_str()));
        }
        writer.write_event(Event::Start(start.borrow()))?;
        writer.write_event(Event::Text(BytesText::new(&self.text)))?;
        for child in &self.children {
            child.write(writer)?;
        }
        writer.write_event(Event::End(start.to_end()))
    }
}

/// Whether XML can carry this text at all.
pub(crate) fn can_carry(text: &str) -> bool {
    let forbidden = |c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    !text.contains(forbidden)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let text = " <a b=\"c\">&amp; 'd'\r\n\te ]]> ";
        let sent = Element::new("A")
            .having("ovf:value", text)
            .with_leaf("B", text);
        let received = Element::parse(&sent.to_bytes()).unwrap();
        assert_eq!(received.attribute("ovf:value"), text);
        assert_eq!(received.text_at("B"), text);
    }

    #[test]
    fn prefixes_do_not_matter() {
        let xml = format!(
            r#"<x:A xmlns:x="{VCLOUD}" xmlns:y="{}"><y:B y:c="d"/></x:A>"#,
            NAMESPACES[1].1
        );
        let root = Element::parse(xml.as_bytes()).unwrap();
        assert_eq!(
            (&*root.name, root.at("ovf:B").attribute("ovf:c")),
            ("A", "d")
        );
    }
}
