//! What the files say about one VM.

use std::collections::BTreeMap;
use std::time::Duration;

use underpin_values::{Number, Path, Type, Value};

use super::{Field, Kind};
use crate::api::{Config, VmId};

/// Stands for a MAC that [`Spec::for_id`] derives from the VM's id and the card's number.
pub(super) const DERIVED_MAC: &str = "repeatable";

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Want {
    Unknown,
    Unset,
    Is(String),
}

impl Want {
    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Want::Is(text) => Some(text),
            Want::Unknown | Want::Unset => None,
        }
    }
}

/// What it means to leave an argument out. One that was always left out is never a change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Omitted {
    /// The server chooses, and its choice stays.
    Keep,
    /// A clone keeps its source's value. Removing the argument unsets it.
    Inherit,
    /// Unset, on creation and on removing the argument.
    Clear,
    /// This value, on creation and on removing the argument.
    Default(&'static str),
}

#[derive(Clone)]
pub(crate) struct Setting {
    pub(crate) argument: Path,
    /// `None` if it is left out.
    pub(crate) declared: Option<Want>,
    pub(crate) omitted: Omitted,
    /// The argument as the files have it, with its type and sensitivity.
    pub(crate) written: Value,
}

impl Setting {
    /// A value of the server's, as the argument would hold it.
    pub(crate) fn present(&self, text: Option<&str>) -> Value {
        let ty = self.written.ty();
        let value = match (&ty, text) {
            (_, None) => Value::null(ty),
            (Type::Bool, Some(text)) => matches!(text, "1" | "on" | "yes" | "true").into(),
            (Type::Number, Some(text)) => text.parse::<Number>().ok().into(),
            (_, Some(text)) => text.into(),
        };
        value.marked_if(self.written.is_sensitive())
    }
}

#[derive(Clone)]
pub(crate) enum Source {
    /// Nothing says how to make the VM, which is fine for one that was imported.
    Unstated,
    Unknown,
    Clone {
        name: String,
        full: bool,
        argument: Path,
    },
    /// An empty VM, to be installed from an image or over the network.
    Blank {
        iso: Option<(String, Path)>,
    },
}

#[derive(Clone)]
pub(crate) struct Spec {
    pub(crate) id: Setting,
    pub(crate) source: Source,
    /// The arguments that replace the VM when they differ from those that it was made with.
    pub(crate) origin: BTreeMap<String, Value>,
    pub(crate) settings: BTreeMap<Field, Setting>,
    /// The declared devices by key, each with its block.
    pub(crate) devices: BTreeMap<String, Path>,
    /// Blocks of which not even the number is known yet.
    pub(crate) unknown_devices: Vec<(Kind, Path)>,
    pub(crate) starts: bool,
    pub(crate) may_restart: bool,
    /// How long to wait for the guest agent to report an address, if one is wanted.
    pub(crate) agent_patience: Option<Duration>,
}

impl Spec {
    pub(crate) fn pinned_id(&self) -> Option<VmId> {
        self.id.declared.as_ref()?.text()?.parse().ok()
    }

    pub(crate) fn declared(&self, field: &Field) -> Option<&Want> {
        self.settings.get(field)?.declared.as_ref()
    }

    /// What is declared for a field, if it is known.
    pub(crate) fn text(&self, field: &Field) -> Option<&str> {
        self.declared(field)?.text()
    }

    pub(crate) fn key(&self, key: &str) -> Option<&str> {
        self.text(&Field::Key(key.to_owned()))
    }

    pub(crate) fn argument(&self, field: &Field) -> Path {
        self.settings
            .get(field)
            .map(|setting| setting.argument.clone())
            .unwrap_or_default()
    }

    /// Proxmox drops `bootdisk` when it is given an order, which says the same and more.
    pub(crate) fn has_boot_order(&self) -> bool {
        self.key("boot").is_some_and(|boot| boot.contains("order="))
    }

    pub(crate) fn speaks_of_ha(&self) -> bool {
        self.declared(&Field::Ha("state")).is_some()
    }

    /// The storage of the first declared disk, which a full clone is copied to.
    pub(crate) fn first_storage(&self) -> Option<&str> {
        let disks = self
            .devices
            .iter()
            .filter(|(key, _)| Kind::of(key) == Kind::Drive);
        let (slot, _) = disks.min_by_key(|(_, block)| *block)?;
        self.text(&Field::Storage(slot.clone()))
    }

    /// What a VM that is not cloned starts out with.
    pub(crate) fn blank_config(&self) -> Config {
        let Source::Blank {
            iso: Some((iso, _)),
        } = &self.source
        else {
            return Config::new();
        };
        let slot = ["ide2", "ide3"]
            .into_iter()
            .find(|slot| !self.devices.contains_key(*slot));
        Config::from([(
            slot.unwrap_or("sata5").to_owned(),
            format!("{iso},media=cdrom"),
        )])
    }

    /// Works out the MACs that depend on the VM's id. Without an id they stay unknown.
    pub(crate) fn for_id(mut self, id: Option<VmId>) -> Spec {
        for (field, setting) in &mut self.settings {
            if let Field::Part(key, "macaddr") = field
                && setting.declared.as_ref().and_then(Want::text) == Some(DERIVED_MAC)
            {
                let card = key.trim_start_matches("net").parse().unwrap_or(0u64);
                setting.declared = Some(id.map_or(Want::Unknown, |id| {
                    let [.., a, b, c] = (u64::from(id) * 32 + card).to_be_bytes();
                    Want::Is(format!("00:18:59:{a:02X}:{b:02X}:{c:02X}"))
                }));
            }
        }
        self
    }
}
