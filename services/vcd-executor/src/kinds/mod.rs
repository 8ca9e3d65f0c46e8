//! The resource types, and what `plan` and `run` may ask of each.

mod independent_disk;
mod internal_disk;
pub(crate) mod metadata;
mod network;
mod power;
mod properties;
mod vapp;
mod vm;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use underpin_executor::{Claim, Impact, Marker, Problem, Session, Task, async_trait};
use underpin_values::Value;

use crate::api::{Result, Vdc, Writer, id_of};
use crate::model::{Argument, Fields, plain, text};
use crate::xml::Element;

pub(crate) const ALL: [&dyn Kind; 7] = [
    &vapp::Vapp,
    &network::Network::Org,
    &network::Network::Own,
    &vm::Vm::InVapp,
    &vm::Vm::Standalone,
    &internal_disk::InternalDisk,
    &independent_disk::IndependentDisk,
];

/// The longest description that a creating request carries.
const DESCRIPTION_LIMIT: usize = 256;

pub(crate) fn named(type_name: &str) -> std::result::Result<&'static dyn Kind, Problem> {
    let kind = ALL.into_iter().find(|kind| kind.type_name() == type_name);
    kind.ok_or_else(|| Problem::error(format!("`{type_name}` is not supported")))
}

/// One resource type. `names` is any body that holds the arguments which name an object.
#[async_trait]
pub(crate) trait Kind: Send + Sync {
    fn type_name(&self) -> &'static str;

    fn noun(&self) -> &'static str;

    fn arguments(&self) -> &'static [Argument];

    /// The arguments in an import id, after the org and the VDC.
    fn import_path(&self) -> &'static [&'static str];

    /// The argument that names the vApp which work on this type makes busy.
    fn vapp_argument(&self) -> Option<&'static str> {
        Some("vapp_name")
    }

    /// Whether [`Kind::launch`] gains from having many orders at once.
    fn is_batched(&self) -> bool {
        false
    }

    fn can_park(&self) -> bool {
        !self.is_part_of_parent()
    }

    fn takes_marker(&self) -> bool {
        true
    }

    /// Whether it exists only as an entry in its parent's document.
    fn is_part_of_parent(&self) -> bool {
        false
    }

    fn unique_id(&self, handle: &Handle) -> String {
        handle.id.clone()
    }

    fn describe(&self, names: &Value) -> String {
        let name = self.import_path().last().map(|name| plain(names.get(name)));
        format!("the {} {:?}", self.noun(), name.unwrap_or_default())
    }

    /// What only one object can hold at a time, starting with its name.
    fn holdings(&self, body: &Value) -> Vec<Holding>;

    /// What is wrong with a configuration, beyond the rules of each argument.
    fn check(&self, _config: &Value) -> Vec<Problem> {
        Vec::new()
    }

    /// What the VDC lacks for this configuration.
    fn preflight(&self, vdc: &Vdc, config: &Value) -> Vec<Problem> {
        missing_profile(vdc, config).into_iter().collect()
    }

    async fn preflight_creation(
        &self,
        _vdc: &Vdc,
        _session: &Session,
        _config: &Value,
    ) -> Result<Vec<Problem>> {
        Ok(Vec::new())
    }

    /// Drops from declared settings what is the server's to choose.
    fn goal(&self, declared: Fields) -> Fields {
        declared
    }

    /// What it takes to change a field, or why the configuration does not allow that.
    fn impact(
        &self,
        _field: &str,
        _wanted: &Value,
        _live: &Value,
        _config: &Value,
    ) -> std::result::Result<Impact, Problem> {
        Ok(Impact::Live)
    }

    async fn foresee_removal(
        &self,
        _vdc: &Vdc,
        _handle: &Handle,
        _live: &Value,
    ) -> Result<Removal> {
        Ok(Removal::default())
    }

    /// The id of what a new object goes into, if that is not the VDC.
    async fn parent(&self, _vdc: &Vdc, _names: &Value) -> Result<String> {
        Ok(String::new())
    }

    /// The objects with these names.
    async fn lookup(&self, vdc: &Vdc, names: &Value) -> Result<Vec<Handle>>;

    async fn the_one(&self, vdc: &Vdc, names: &Value) -> Result<Handle> {
        let what = self.describe(names);
        match <[Handle; 1]>::try_from(self.lookup(vdc, names).await?) {
            Ok([handle]) => Ok(handle),
            Err(none) if none.is_empty() => Err(Problem::error(format!("cannot find {what}"))
                .hint("check the names; if these files make it, refer to that resource so that it comes first")
                .into()),
            Err(several) => Err(Problem::error(format!("{} objects could be {what}", several.len()))
                .hint("give its id in place of its name")
                .into()),
        }
    }

    /// The attributes that the server shows, or `None` if the object is gone.
    async fn read(&self, vdc: &Vdc, handle: &Handle) -> Result<Option<Json>>;

    /// Sends the creating request, and waits for its task.
    async fn launch(&self, writer: Writer<'_>, parent: &str, orders: &[Order]) -> Result<()>;

    /// What a creating request with these names may have made, once no task is at work on it.
    async fn candidates(
        &self,
        writer: Writer<'_>,
        parent: &str,
        names: &Value,
    ) -> Result<Vec<Candidate>>;

    /// Completes a new object, but for starting it.
    async fn prepare(&self, writer: Writer<'_>, handle: &Handle, order: &Order) -> Result<()> {
        self.converge(writer, handle, &order.goal).await
    }

    /// Whether [`Kind::prepare`] may leave the marker on, so that a create needs [`Kind::unmark`].
    fn unmarks_late(&self) -> bool {
        false
    }

    /// The attributes as they will be once the marker is off.
    async fn as_unmarked(&self, _vdc: &Vdc, _handle: &Handle, attributes: Value) -> Result<Value> {
        Ok(attributes)
    }

    /// Takes the marker off, if no other step has.
    async fn unmark(&self, _writer: Writer<'_>, _handle: &Handle) -> Result<()> {
        Ok(())
    }

    /// A chance to start several new objects with one task.
    async fn start_together(
        &self,
        _writer: Writer<'_>,
        _ready: &[(&Handle, &Order)],
    ) -> Result<()> {
        Ok(())
    }

    async fn start(&self, _writer: Writer<'_>, _handle: &Handle, _order: &Order) -> Result<()> {
        Ok(())
    }

    /// What parking changes besides the name.
    fn parked(&self, _live: &Value) -> Fields {
        Fields::default()
    }

    /// Adds to a change what it disturbs on its way and must leave as it was, such as the power.
    async fn brace(
        &self,
        _vdc: &Vdc,
        _handle: &Handle,
        _live: &Value,
        _config: &Value,
        _change: &mut Change,
    ) -> Result<()> {
        Ok(())
    }

    /// Writes whatever keeps the object from meeting the goal, from any state on the way there.
    async fn converge(&self, writer: Writer<'_>, handle: &Handle, goal: &Fields) -> Result<()>;

    /// Harmless if it is gone already.
    async fn remove(&self, writer: Writer<'_>, handle: &Handle, attributes: &Value) -> Result<()>;
}

/// The server's ids of an object and of what it is part of.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Handle {
    pub(crate) id: String,
    pub(crate) parent: String,
}

impl Handle {
    pub(crate) fn new(id: &str, parent: &str) -> Handle {
        Handle {
            id: id.to_owned(),
            parent: parent.to_owned(),
        }
    }
}

/// An object to make.
pub(crate) struct Order {
    pub(crate) config: Value,
    pub(crate) goal: Fields,
    marker: Marker,
}

impl Order {
    pub(crate) fn new(task: &Task, kind: &dyn Kind) -> Order {
        let arguments = kind.arguments();
        Order {
            config: task.config.deeply_unmarked(),
            goal: kind.goal(Fields::of(arguments, &task.config).with_defaults(arguments)),
            marker: task.marker.clone(),
        }
    }

    fn text(&self, argument: &str) -> String {
        plain(self.config.get(argument))
    }

    fn marked_description(&self) -> String {
        self.marker
            .append_within(&self.text("description"), DESCRIPTION_LIMIT)
    }
}

pub(crate) struct Candidate {
    pub(crate) handle: Handle,
    pub(crate) description: String,
    /// Its creation did not fail.
    pub(crate) is_sound: bool,
}

impl Candidate {
    fn of(entity: &Element, parent: &str) -> Candidate {
        Candidate {
            handle: Handle::new(id_of(entity), parent),
            description: entity.text_at("Description").to_owned(),
            is_sound: entity.attribute("status") != "-1",
        }
    }
}

/// The checkpoint of an update or a park: where it is going, and the way back.
#[derive(Serialize, Deserialize)]
pub(crate) struct Change {
    pub(crate) goal: Fields,
    pub(crate) before: Fields,
}

impl Change {
    /// Unless the change is about this field, it ends with this value either way.
    fn preserve(&mut self, field: &str, value: Value) {
        for fields in [&mut self.goal, &mut self.before] {
            fields
                .0
                .entry(field.to_owned())
                .or_insert_with(|| value.clone());
        }
    }
}

#[derive(Default)]
pub(crate) struct Removal {
    /// The unique ids of the objects that would go with it.
    pub(crate) takes_along: Vec<String>,
    pub(crate) warning: Option<Problem>,
}

/// A claim within one VDC.
pub(crate) struct Holding(Claim);

impl Holding {
    fn new(what: &str, parts: &[&Value], description: String) -> Holding {
        let known = parts.iter().take_while(|part| !part.is_unknown());
        let key = known.fold(what.to_owned(), |key, part| {
            format!("{key}/{:?}", plain(part))
        });
        Holding(Claim {
            partial: parts.iter().any(|part| part.is_unknown()),
            ..Claim::new(key, description).freed_by_parking()
        })
    }

    fn even_when_parked(mut self) -> Holding {
        self.0.freed_by_parking = false;
        self
    }

    pub(crate) fn claim(self, scope: &str) -> Claim {
        Claim {
            key: format!("{scope}/{}", self.0.key),
            ..self.0
        }
    }
}

/// The attributes that changing these fields also changes.
pub(crate) fn consequences(changes: &Fields) -> impl Iterator<Item = &'static str> {
    let effects = |field: &String| match field.split('.').next().unwrap_or_default() {
        "power_on" => &["status", "status_text"][..],
        "storage_profile" => &["internal_disk"],
        "sizing_policy_id" => &["cpus", "cpu_cores", "memory"],
        "metadata" | "metadata_entry" => &["metadata", "metadata_entry"],
        _ => &[],
    };
    changes.0.keys().flat_map(effects).copied()
}

pub(crate) fn taken(kind: &dyn Kind, names: &Value) -> Problem {
    let form = kind.import_path().join(".");
    Problem::error(format!(
        "{} exists already, and is not in this state",
        kind.describe(names)
    ))
    .hint(format!(
        "choose another, or adopt it with `underpin import ADDRESS org.vdc.{form}`"
    ))
}

fn missing_profile(vdc: &Vdc, body: &Value) -> Option<Problem> {
    let problem = vdc
        .storage_profile(text(body.get("storage_profile"))?)
        .err()?;
    Some(problem.at("storage_profile"))
}

/// The arguments of every type.
fn common_arguments() -> [Argument; 3] {
    [
        Argument::text("id").result(),
        Argument::text("org").identity().computed(),
        Argument::text("vdc").identity().computed(),
    ]
}

/// The records of one name, or the one with this id.
async fn records_named(vdc: &Vdc, record_type: &str, name: &str) -> Result<Vec<Element>> {
    let id = crate::api::uuid_of(name);
    if id.len() == 36 && id.chars().all(|it| it.is_ascii_hexdigit() || it == '-') {
        let mut records = vdc.records(record_type, None).await?;
        records.retain(|record| id_of(record) == id || record.attribute("name") == name);
        return Ok(records);
    }
    vdc.records(record_type, Some(name)).await
}

/// The fields of what the server shows.
fn fields_of(arguments: &[Argument], shown: &Json) -> Fields {
    Fields::of(arguments, &Value::from_json(shown)).with("name", shown["name"].as_str())
}
