//! What the files say about one VM.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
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
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Omitted {
    /// The server chooses, and its choice stays.
    #[default]
    Keep,
    /// A clone keeps its source's value. Removing the argument unsets it.
    Inherit,
    /// A clone keeps its source's value. This one for a new device, and on removing the argument.
    Fallback(&'static str),
    /// Unset, on creation and on removing the argument.
    Clear,
    /// This value, on creation and on removing the argument.
    Default(&'static str),
}

#[derive(Clone, Default)]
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

/// How the files name the VM to clone, which is looked for on every node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Template {
    Named(String),
    Id(VmId),
}

#[derive(Clone, Default)]
pub(crate) enum Source {
    /// Nothing says how to make the VM, which is fine for one that was imported.
    #[default]
    Unstated,
    Unknown,
    Clone {
        template: Template,
        full: bool,
        argument: Path,
    },
    /// An empty VM, to be installed from an image or over the network.
    Blank {
        iso: Option<(String, Path)>,
    },
}

#[derive(Clone, Default)]
pub(crate) struct Spec {
    pub(crate) id: Setting,
    pub(crate) source: Source,
    /// Where a full clone is copied to. Without it, each disk stays on its source's storage.
    pub(crate) clone_storage: Option<String>,
    /// The arguments that replace the VM when they differ from those that it was made with.
    pub(crate) origin: BTreeMap<Path, Value>,
    /// By device, an argument that replaces the VM when it changes while the device stays.
    pub(crate) lasting: BTreeMap<String, (Path, Value)>,
    /// What a VM that is not cloned has before any setting is applied.
    pub(crate) initial: Config,
    pub(crate) settings: BTreeMap<Field, Setting>,
    /// The nodes that will do, where [`Field::Node`] is left out.
    pub(crate) allowed_nodes: Option<(BTreeSet<String>, Path)>,

    /// The declared devices by key, each with its block. A drive with a declared `file` option is
    /// a CD-ROM, a host device or a volume that exists; any other is a disk that we allocate.
    pub(crate) devices: BTreeMap<String, Path>,
    /// Blocks of which not even the number is known yet.
    pub(crate) unknown_devices: Vec<(Kind, Path)>,
    /// The kinds of which a clone keeps only the declared devices.
    pub(crate) exhaustive: Vec<Kind>,
    /// Slots that the files leave to someone else.
    pub(crate) untouched: BTreeSet<String>,
    /// By slot, the image that a new disk is a copy of.
    pub(crate) images: BTreeMap<String, (Want, Path)>,
    /// Where the cloud-init drive goes. Without it the drive stays, or takes a free slot.
    pub(crate) cloud_init_slot: Option<String>,
    /// The format of a cloud-init drive that is being made.
    pub(crate) cloud_init_format: Option<String>,
    /// The files cannot name a disk's slot, whose number is the position of its block.
    pub(crate) disks_by_position: bool,
    /// A disk that leaves the files is freed after the commit, instead of staying as `unusedN`.
    pub(crate) frees_removed_disks: bool,

    /// Whether a new VM is started.
    pub(crate) starts: bool,
    /// A new VM is restarted once after its first start.
    pub(crate) reboots_once: bool,
    pub(crate) may_restart: bool,
    /// Declaring another node replaces the VM instead of migrating it.
    pub(crate) bound_to_node: bool,
    /// Before it is destroyed, the guest is asked to shut down instead of being stopped.
    pub(crate) shuts_down_on_destroy: bool,
    /// Backup jobs and replication keep naming the id of a destroyed VM.
    pub(crate) keeps_references: bool,
    /// How long to wait for the guest agent to report an address, if one is wanted.
    pub(crate) agent_patience: Option<Duration>,
    /// The families that the guest has to report. With neither, any address will do.
    pub(crate) awaits_ipv4: bool,
    pub(crate) awaits_ipv6: bool,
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
            || self.text(&Field::part("boot", "order")).is_some()
    }

    pub(crate) fn is_template(&self) -> bool {
        self.key("template") == Some("1")
    }

    pub(super) fn names_file_of(&self, slot: &str) -> bool {
        self.declared(&Field::part(slot, "file")).is_some()
    }

    /// Whether the slot is declared to hold a volume that is made for it.
    pub(super) fn allocates(&self, slot: &str) -> bool {
        Kind::of(slot).holds_volume()
            && self.devices.contains_key(slot)
            && !self.names_file_of(slot)
    }

    pub(crate) fn speaks_of_ha(&self) -> bool {
        self.declared(&Field::Ha("state")).is_some()
    }

    pub(crate) fn speaks_of_power(&self) -> bool {
        self.declared(&Field::Power).is_some()
    }

    /// As the baseline of files that take a VM over: only what they too speak of.
    pub(crate) fn narrowed_to(mut self, files: &Spec) -> Spec {
        let is_spoken_of = |field: &Field| *field == Field::Node || files.declared(field).is_some();
        self.settings.retain(|field, _| is_spoken_of(field));
        self.devices
            .retain(|key, _| files.devices.contains_key(key));
        self.lasting.clear();
        self
    }

    /// Settles on one of the allowed nodes, as if the files had named it.
    pub(crate) fn placed_on(mut self, node: Option<&str>) -> Spec {
        if let Some(((_, argument), node)) = self.allowed_nodes.as_ref().zip(node) {
            let setting = Setting {
                argument: argument.clone(),
                declared: Some(Want::Is(node.to_owned())),
                omitted: Omitted::Keep,
                written: node.into(),
            };
            self.settings.insert(Field::Node, setting);
        }
        self
    }

    /// The storage of the first declared disk.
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
            return self.initial.clone();
        };
        let slot = ["ide2", "ide3"]
            .into_iter()
            .find(|slot| !self.devices.contains_key(*slot));
        let mut config = self.initial.clone();
        config.insert(
            slot.unwrap_or("sata5").to_owned(),
            format!("{iso},media=cdrom"),
        );
        config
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
