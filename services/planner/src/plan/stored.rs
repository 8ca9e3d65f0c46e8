//! The objects in state, under the addresses that `moved` blocks give them. Each is handed out
//! once: to its instance in the files, or as an orphan.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use underpin_language::{Configuration, InstanceAddress, Mode, ProviderAddress, ResourceAddress};
use underpin_proto as pb;
use underpin_values::Value;

use crate::catalog::{Dialects, Precedent, StoredDialect};
use crate::diagnostics::{decode, from_language, malformed};
use crate::evaluation::Route;

#[derive(Clone)]
pub(super) struct StoredObject {
    pub(super) address: InstanceAddress,
    pub(super) provider: ProviderAddress,
    /// With its address and its dependencies as they are after all moves.
    pub(super) resource: pb::Resource,
    /// Its address in state, if that is another.
    pub(super) moved_from: Option<InstanceAddress>,
    /// A move has changed its record, be it only the name of a dependency.
    pub(super) is_renamed: bool,
}

type Moves = HashMap<InstanceAddress, InstanceAddress>;

pub(crate) struct Stored {
    /// By address, and the run that deposed it.
    objects: BTreeMap<(InstanceAddress, String), StoredObject>,
    /// Data sources that were frozen, and that each plan now reads anew.
    thawed_data: Vec<pb::ResourceKey>,
}

impl StoredObject {
    /// Where state holds it, if it is moved.
    pub(super) fn former_key(&self) -> Option<pb::ResourceKey> {
        Some(pb::ResourceKey {
            address: self.moved_from.as_ref()?.to_string(),
            ..self.resource.key.clone()?
        })
    }

    pub(super) fn route(&self) -> Route {
        Route {
            address: self.provider.clone(),
            is_bridged: self.resource.is_bridged(),
        }
    }

    pub(super) fn attributes(&self) -> Option<&pb::Value> {
        self.resource.object.as_ref()?.attributes.as_ref()
    }

    fn key(&self) -> (InstanceAddress, String) {
        let deposed = self.resource.key.as_ref().map(|key| key.deposed.clone());
        (self.address.clone(), deposed.unwrap_or_default())
    }
}

impl Stored {
    pub(crate) fn index(state: &pb::State) -> Result<Self, pb::Diagnostic> {
        let entry = |resource: &pb::Resource| {
            let object = StoredObject {
                address: (resource.address().parse())
                    .map_err(|_| malformed("an address in state", resource.address()))?,
                provider: (resource.provider.parse())
                    .map_err(|_| malformed("a provider in state", &resource.provider))?,
                resource: resource.clone(),
                moved_from: None,
                is_renamed: false,
            };
            Ok((object.key(), object))
        };
        let objects = state.resources.iter().map(entry);
        Ok(Self {
            objects: objects.collect::<Result<_, _>>()?,
            thawed_data: Vec::new(),
        })
    }

    /// Gives frozen objects to their providers' programs, as far as those are installed by now.
    pub(crate) fn thaw(&mut self, dialects: &Dialects) {
        self.objects.retain(|_, object| {
            let (record, mode) = (&mut object.resource, object.address.mode());
            let dialect = dialects.running(&object.provider.source, mode, &record.r#type);
            let dialect = dialect.filter(|it| it.executor == pb::PROVIDER_EXECUTOR);
            let Some(dialect) = dialect.filter(|_| record.is_frozen()) else {
                return true;
            };
            (record.executor, record.dialect) = (dialect.executor.clone(), dialect.name.clone());
            if mode == Mode::Data {
                self.thawed_data.extend(record.key.clone());
            }
            mode == Mode::Managed
        });
    }

    /// Carries out `moved` blocks, and the moves that adding or removing `count` implies.
    /// Returns warnings about those that something is in the way of.
    pub(crate) fn follow_moves(&mut self, configuration: &Configuration) -> Vec<pb::Diagnostic> {
        let moves_of = |deposed: bool| {
            let objects = self.iter().filter(|it| it.resource.is_deposed() == deposed);
            let mut addresses: Vec<_> = objects.map(|it| it.address.clone()).collect();
            addresses.dedup();
            let (moves, warnings) = configuration.moves(&addresses);
            let moves: Moves = moves.into_iter().map(|it| (it.from, it.to)).collect();
            (moves, warnings)
        };
        // Apart, because an object that awaits deletion is in the way of no current one.
        let ((current, warnings), (deposed, _)) = (moves_of(false), moves_of(true));
        if !current.is_empty() || !deposed.is_empty() {
            self.rename(&current, &deposed);
        }
        from_language(warnings)
    }

    fn rename(&mut self, current: &Moves, deposed: &Moves) {
        let destination = |object: &StoredObject| match object.resource.is_deposed() {
            false => current.get(&object.address),
            true => deposed.get(&object.address),
        };
        // The instances of one resource may go separate ways.
        let mut heirs: HashMap<String, BTreeSet<String>> = HashMap::new();
        for object in self.iter() {
            let heir = destination(object).unwrap_or(&object.address).resource();
            let resource = object.address.resource().to_string();
            heirs.entry(resource).or_default().insert(heir.to_string());
        }
        for mut object in std::mem::take(&mut self.objects).into_values() {
            if let (Some(to), Some(key)) = (destination(&object), &mut object.resource.key) {
                key.address = to.to_string();
                object.moved_from = Some(std::mem::replace(&mut object.address, to.clone()));
            }
            let inherit = |name: &String| heirs.get(name).cloned().unwrap_or([name.clone()].into());
            let depends_on = &mut object.resource.depends_on;
            let renamed: BTreeSet<String> = depends_on.iter().flat_map(inherit).collect();
            object.is_renamed = object.moved_from.is_some() || !renamed.iter().eq(&*depends_on);
            *depends_on = renamed.into_iter().collect();
            self.objects.insert(object.key(), object);
        }
    }

    pub(crate) fn precedent(&self) -> Precedent {
        let mut precedent = Precedent::default();
        for object in self.iter() {
            let (record, source) = (&object.resource, object.provider.source.clone());
            let kind = (object.address.mode(), record.r#type.clone());
            if record.is_frozen() {
                precedent.frozen.entry(source).or_default().insert(kind);
            } else if record.is_bridged() {
                precedent.bridged.entry(source).or_default().insert(kind);
            } else {
                let (executor, dialect) = (record.executor.clone(), record.dialect.clone());
                (precedent.dialects).insert(source, StoredDialect { executor, dialect });
            }
        }
        precedent
    }

    pub(super) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &StoredObject> {
        self.objects.values()
    }

    pub(super) fn get(&self, address: &InstanceAddress) -> Option<&StoredObject> {
        self.objects.get(&(address.clone(), String::new()))
    }

    /// What references to an instance read. Unknown if state does not hold it.
    pub(crate) fn attributes(&self, address: &InstanceAddress) -> Result<Value, pb::Diagnostic> {
        self.get(address)
            .map_or(Ok(Value::UNKNOWN), |object| decode(object.attributes()))
    }

    /// Whether an object of this resource is yet to be handed out.
    pub(super) fn holds(&self, resource: &ResourceAddress) -> bool {
        let first = (resource.instance(None), String::new());
        let next = self.objects.range(first..).next();
        next.is_some_and(|(_, object)| object.address.resource() == resource)
    }

    pub(super) fn take(&mut self, address: &InstanceAddress) -> Option<StoredObject> {
        self.objects.remove(&(address.clone(), String::new()))
    }

    pub(super) fn take_all(&mut self, wanted: impl Fn(&StoredObject) -> bool) -> Vec<StoredObject> {
        let all = std::mem::take(&mut self.objects).into_iter();
        let (taken, left): (BTreeMap<_, _>, _) = all.partition(|(_, object)| wanted(object));
        self.objects = left;
        taken.into_values().collect()
    }

    /// Takes the named objects, and all that depend on them.
    pub(super) fn take_with_dependents(
        &mut self,
        is_named: impl Fn(&InstanceAddress) -> bool,
    ) -> Vec<StoredObject> {
        let mut taken = self.take_all(|object| is_named(&object.address));
        let mut reached = HashSet::new();
        let mut followed = 0;
        while followed < taken.len() {
            let latest = taken[followed..].iter();
            reached.extend(latest.map(|object| object.address.resource().to_string()));
            followed = taken.len();
            taken.extend(self.take_all(|object| {
                (object.resource.depends_on.iter()).any(|each| reached.contains(each))
            }));
        }
        taken.sort_by_cached_key(StoredObject::key);
        taken
    }

    /// What the commit must store for the moves to reach the objects that were never handed out.
    pub(super) fn into_renames(self) -> pb::StateChange {
        let mut change = pb::StateChange {
            remove: self.thawed_data,
            ..Default::default()
        };
        // A move to another type waits for a plan that converts the record.
        let is_due =
            |it: &StoredObject| it.is_renamed && it.resource.r#type == it.address.type_name();
        for object in self.objects.into_values().filter(is_due) {
            change.remove.extend(object.former_key());
            change.put.push(object.resource);
        }
        change
    }
}
