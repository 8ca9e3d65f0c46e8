//! Guest properties, which reach a guest when it is powered on.

use serde_json::{Map, Value as Json};
use underpin_values::Value;

use crate::api::{Request, Result, Writer};
use crate::model::{Fields, plain};
use crate::xml::Element;

const SECTION: &str = "ovf:ProductSection";

/// The properties in an entity or in a list of product sections.
pub(super) fn shown(holder: &Element) -> Json {
    let entry = |property: &Element| {
        let child = property.at("ovf:Value");
        let value = if child.exists() { child } else { property };
        (
            property.attribute("ovf:key").to_owned(),
            value.attribute("ovf:value").into(),
        )
    };
    Json::Object(
        holder
            .all("ovf:ProductSection/ovf:Property")
            .map(entry)
            .collect::<Map<_, _>>(),
    )
}

pub(super) async fn converge(writer: Writer<'_>, path: &str, goal: &Fields) -> Result<()> {
    let (goal, path) = (
        goal.within("guest_properties"),
        format!("{path}/productSections"),
    );
    if goal.is_empty() {
        return Ok(());
    }
    // A server that merges the lists keeps what is left out, so what remains is then emptied.
    for empties in [false, true] {
        let list = writer.vdc.client.get(&path).await?;
        let live = Fields(Value::from_json(&shown(&list)).entries().clone());
        let mut due = goal.unmet_by(&live);
        due.0.extend(
            goal.only(|key, wanted| !empties && wanted.is_null() == live.has(key))
                .0,
        );
        if due.is_empty() {
            break;
        }
        let mut sections: Vec<_> = list.all(SECTION).cloned().collect();
        for (key, wanted) in &due.0 {
            set(
                &mut sections,
                key,
                (empties || !wanted.is_null()).then(|| plain(wanted)),
            );
        }
        let body = Element::new("ProductSectionList").with_all(sections);
        writer
            .perform(&Request::put(path.clone(), "productSections", body))
            .await?;
    }
    Ok(())
}

/// A property that the template defines keeps its type and label.
fn set(sections: &mut Vec<Element>, key: &str, value: Option<String>) {
    let is_it = |child: &Element| child.name == "ovf:Property" && child.attribute("ovf:key") == key;
    let Some(value) = value else {
        sections
            .iter_mut()
            .for_each(|section| section.children.retain(|child| !is_it(child)));
        return;
    };
    let value = Element::new("ovf:Value").having("ovf:value", value);
    if let Some(property) = sections
        .iter_mut()
        .flat_map(|it| &mut it.children)
        .find(|child| is_it(child))
    {
        property.put("ovf:Label ovf:Description ovf:Value", value);
        return;
    }
    let property = Element::new("ovf:Property")
        .having("ovf:key", key)
        .having("ovf:type", "string")
        .having("ovf:userConfigurable", true)
        .having("ovf:value", "")
        .with_leaf("ovf:Label", key)
        .with(value);
    // A section with a class would put that before the key.
    match sections
        .iter_mut()
        .find(|section| section.attribute("ovf:class").is_empty())
    {
        Some(section) => section.children.push(property),
        None => sections.push(Element::section(SECTION).with(property)),
    }
}
