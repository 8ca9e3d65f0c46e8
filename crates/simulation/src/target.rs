//! A model hypervisor: things under ids that the client chooses, shared with outsiders.

use crate::Invariant;
use crate::world::World;
use prost::Message;
use std::collections::{BTreeMap, BTreeSet};
use underpin_proto::{self as pb, outcome::Kind};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Thing {
    #[prost(uint32, tag = "1")]
    pub(crate) id: u32,
    /// The fingerprint. Unlike an id, it is never used twice.
    #[prost(uint32, tag = "2")]
    pub(crate) serial: u32,
    /// Changes with each write. A write that names an older one is refused.
    #[prost(uint32, tag = "3")]
    pub(crate) digest: u32,
    /// Empty for an outsider's.
    #[prost(string, tag = "4")]
    pub(crate) marker: String,
    /// What a create or an update sets.
    #[prost(uint32, tag = "5")]
    pub(crate) value: u32,
    /// What a finish sets, for good.
    #[prost(uint32, tag = "6")]
    pub(crate) size: u32,
    #[prost(bool, tag = "7")]
    pub(crate) parked: bool,
}

impl Thing {
    pub(crate) fn of(object: Option<&pb::Object>) -> Option<Self> {
        Self::decode(&*object?.private).ok()
    }

    pub(crate) fn stored(resource: &pb::Resource) -> Self {
        Self::of(resource.object.as_ref()).expect("a stored resource has an object")
    }

    pub(crate) fn to_object(&self) -> pb::Object {
        pb::Object {
            private: self.encode_to_vec(),
            attributes: Some(pb::Value::default()),
            ..Default::default()
        }
    }

    pub(crate) fn is_foreign(&self) -> bool {
        self.marker.is_empty()
    }

    pub(crate) fn settings(&self) -> (u32, u32, bool) {
        (self.value, self.size, self.parked)
    }
}

#[derive(Debug)]
pub(crate) enum Write {
    Create { id: u32, marker: String },
    Put(Thing),
    Remove(Thing),
}

#[derive(Default)]
pub(crate) struct Target {
    pub(crate) things: BTreeMap<u32, Thing>,
    /// The serials of our things that outsiders have removed.
    pub(crate) stolen: BTreeSet<u32>,
    last_id: u32,
    writes: u32,
}

impl Target {
    /// Workers never choose an id twice, though outsiders do.
    pub(crate) fn fresh_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    /// The thing as it is now, unless it is gone or something else has its id.
    pub(crate) fn find(&self, known: &Thing) -> Option<&Thing> {
        let there = self.things.get(&known.id);
        there.filter(|there| there.serial == known.serial)
    }

    /// Returns what has the id afterwards.
    pub(crate) fn write(&mut self, world: &World, write: Write) -> Result<Option<Thing>, Kind> {
        let (Write::Create { id, .. }
        | Write::Put(Thing { id, .. })
        | Write::Remove(Thing { id, .. })) = write;
        let there = self.things.get(&id);
        let fits = match &write {
            Write::Create { .. } => there.is_none(),
            Write::Put(seen) | Write::Remove(seen) => {
                there.is_some_and(|there| there.digest == seen.digest)
            }
        };
        if !fits {
            world.count("write met a conflict");
            return Err(Kind::Transient);
        }
        world.note(|| format!("target: {write:?}"));
        world.require(
            !there.is_some_and(Thing::is_foreign),
            Invariant::NothingForeignTouched,
            || format!("{write:?} hit an outsider's thing"),
        );
        self.writes += 1;
        let digest = self.writes;
        match write {
            Write::Create { id, marker } => self.create(id, marker),
            Write::Put(thing) => _ = self.things.insert(id, Thing { digest, ..thing }),
            Write::Remove(_) => _ = self.things.remove(&id),
        }
        Ok(self.things.get(&id).cloned())
    }

    fn create(&mut self, id: u32, marker: String) {
        self.writes += 1;
        let thing = Thing {
            id,
            serial: self.writes,
            digest: self.writes,
            marker,
            ..Thing::default()
        };
        self.things.insert(id, thing);
    }

    /// Someone else takes an id that we have used or are about to, or gives one back.
    pub(crate) fn admit_outsider(&mut self, world: &World) {
        let newest = u64::from(self.last_id) + 1;
        let oldest = world.dice.one_of([0, newest.saturating_sub(2)]);
        let id = world.dice.within(oldest..newest + 1) as u32;
        match self.things.get(&id) {
            Some(thing) if thing.is_foreign() => {
                world.note(|| format!("an outsider gives up id {id}"));
                self.things.remove(&id);
                return;
            }
            Some(_) if world.dice.chance(70) => return,
            Some(ours) => {
                world.count("outsider recycled the id of a thing of ours");
                self.stolen.insert(ours.serial);
            }
            None => {}
        }
        world.note(|| format!("an outsider takes id {id}"));
        self.create(id, String::new());
    }
}
