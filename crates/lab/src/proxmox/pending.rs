//! Which changes a running guest takes at once, and which wait for its next start.

use std::collections::BTreeMap;

use super::cluster::Cluster;
use super::drive::Drive;
use super::error::{Error, Result, ensure};
use super::guest::{Change, Guest, memory_mib};
use super::startup::{self, STATIC_MEMORY_MIB};
use super::{format, options};

const NIC_SETTINGS_NEEDING_REPLUG: [&str; 4] = ["model", "macaddr", "queues", "mtu"];
const DISK_SETTINGS_NEEDING_RESTART: [&str; 9] = [
    "aio", "cache", "discard", "iothread", "product", "queues", "ro", "ssd", "vendor",
];

/// Applies what can be applied. A failure leaves that key pending and does not stop the others.
///
/// Of the devices of a running guest, only those that the request names are tried.
pub(super) fn apply(
    cluster: &mut Cluster,
    guest: &mut Guest,
    is_named: impl Fn(&str) -> bool,
) -> Result<()> {
    let mut problems = BTreeMap::new();
    for (key, change) in guest.pending.clone() {
        if guest.is_running()
            && !is_named(&key)
            && !is_only_a_setting(&key)
            && !changes_nothing(guest, &key, &change)
        {
            continue;
        }
        if let Err(error) = apply_one(cluster, guest, &key, &change) {
            problems.insert(key, format!("hotplug problem - {error}"));
        }
    }
    guest.forget_reattached();
    if guest.hot_plugs("cloudinit") {
        guest.cloud_init_image = guest.cloud_init_settings();
    }
    if problems.is_empty() {
        Ok(())
    } else {
        Err(Error::parameters(problems))
    }
}

fn apply_one(cluster: &mut Cluster, guest: &mut Guest, key: &str, change: &Change) -> Result<()> {
    let new = match change {
        Change::Set(value) => Some(value.as_str()),
        Change::Delete { .. } => None,
    };
    if guest.is_running() && !changes_nothing(guest, key, change) {
        if !takes_while_running(guest, key, new)? {
            return Ok(());
        }
        startup::check_device(cluster, key, new.unwrap_or_default())?;
    }

    let old_drive = guest.get(key).and_then(|old| Drive::parse(key, old));
    if let (
        Some(drive),
        Change::Delete {
            destroys_volume: true,
        },
    ) = (&old_drive, change)
    {
        guest.destroy_volume(key, drive, &mut cluster.storages)?;
    }
    guest.pending.remove(key);
    match new {
        Some(value) => guest.config.insert(key.to_owned(), value.to_owned()),
        None => guest.config.remove(key),
    };
    let new_file = new
        .and_then(|new| Drive::parse(key, new))
        .map(|drive| drive.file);
    let is_destroyed = *change
        == Change::Delete {
            destroys_volume: true,
        };
    if let Some(detached) =
        old_drive.filter(|old| !is_destroyed && Some(&old.file) != new_file.as_ref())
    {
        guest.set_aside(&detached, &mut cluster.storages);
    }
    Ok(())
}

fn changes_nothing(guest: &Guest, key: &str, change: &Change) -> bool {
    match change {
        Change::Set(value) => guest.get(key) == Some(value),
        Change::Delete { .. } => guest.get(key).is_none(),
    }
}

/// Whether QEMU need not hear of the key.
fn is_only_a_setting(key: &str) -> bool {
    options::is_cloud_init(key)
        || matches!(
            options::family(key),
            "name"
                | "description"
                | "tags"
                | "onboot"
                | "protection"
                | "startup"
                | "shares"
                | "hookscript"
                | "lock"
                | "migrate_downtime"
                | "migrate_speed"
                | "vmstatestorage"
                | "unused"
        )
}

/// An error is an attempt that fails, and `false` is no attempt.
fn takes_while_running(guest: &Guest, key: &str, new: Option<&str>) -> Result<bool> {
    let old = guest.get(key);
    let both = old
        .zip(new)
        .map(|(old, new)| [old, new].map(|it| options::properties_of(key, it)));
    let keeps = |settings: &[&str]| {
        both.as_ref()
            .is_some_and(|[old, new]| settings.iter().all(|it| old.get(*it) == new.get(*it)))
    };
    Ok(match options::family(key) {
        _ if is_only_a_setting(key) => true,
        "cpulimit" | "cpuunits" => true,
        "hotplug" => !([old, new].into_iter().flatten())
            .any(|it| it.contains("cpu") || it.contains("memory")),
        "memory" if guest.hot_plugs("memory") => {
            let wanted = memory_mib(&guest.with_pending());
            ensure!(
                wanted >= STATIC_MEMORY_MIB,
                "memory can't be lower than {STATIC_MEMORY_MIB} MB"
            );
            startup::check_modules(wanted).map(|()| true)?
        }
        "vcpus" if guest.hot_plugs("cpu") => {
            let wanted = new.and_then(|count| count.parse().ok()).unwrap_or(0);
            ensure!(
                wanted <= guest.cpus(),
                "you can't add more vcpus than maxcpus"
            );
            true
        }
        "tablet" => guest.hot_plugs("usb"),
        "usb" => {
            guest.hot_plugs("usb")
                && matches!(
                    guest.get("ostype"),
                    Some("l26" | "win8" | "win10" | "win11")
                )
        }
        "balloon" => (old == Some("0")) == (new == Some("0")),
        "agent" => keeps(&["enabled", "type", "freeze-fs"]),
        "net" => {
            let is_bridged = both.iter().flatten().all(|nic| nic.contains_key("bridge"));
            (is_bridged && keeps(&NIC_SETTINGS_NEEDING_REPLUG)) || guest.hot_plugs("network")
        }
        "ide" | "sata" | "scsi" | "virtio" => {
            let [old, new] = [old, new].map(|value| Drive::parse(key, value?));
            if let Some((old, new)) = old.as_ref().zip(new.as_ref()) {
                ensure!(
                    old.is_cdrom() == new.is_cdrom(),
                    "unable to change media type"
                );
                if old.is_cdrom() || old.file == new.file {
                    return Ok(old.is_cdrom() || keeps(&DISK_SETTINGS_NEEDING_RESTART));
                }
            }
            plugs_drive(guest, key, old.is_some(), new.is_some())?
        }
        _ => false,
    })
}

fn plugs_drive(guest: &Guest, key: &str, removes: bool, adds: bool) -> Result<bool> {
    let is_emulated = matches!(options::family(key), "ide" | "sata");
    if !guest.hot_plugs("disk") || (is_emulated && !(removes && adds)) {
        return Ok(false);
    }
    let is_boot_disk = match guest.properties("boot").get("order") {
        Some(order) => format::split_list(order).any(|device| device == key),
        None => guest.get("bootdisk") == Some(key),
    };
    ensure!(!(removes && is_boot_disk), "can't unplug bootdisk '{key}'");
    ensure!(!is_emulated, "can't unplug device '{key}'");
    Ok(true)
}
