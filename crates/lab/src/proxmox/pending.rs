//! Which changes a running guest takes at once, and which wait for its next start.

use std::collections::BTreeMap;

use super::cluster::Cluster;
use super::drive::Drive;
use super::error::{Error, Result, ensure};
use super::guest::{Change, Guest};
use super::{format, options};

const NIC_SETTINGS_NEEDING_REPLUG: [&str; 4] = ["model", "macaddr", "queues", "mtu"];
const DISK_SETTINGS_NEEDING_RESTART: [&str; 9] = [
    "aio", "cache", "discard", "iothread", "product", "queues", "ro", "ssd", "vendor",
];

/// Applies what can be applied. A failure leaves that key pending and does not stop the others.
pub(super) fn apply(cluster: &mut Cluster, guest: &mut Guest) -> Result<()> {
    let mut problems = BTreeMap::new();
    for (key, change) in guest.pending.clone() {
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
    if guest.is_running() && guest.get(key) != new {
        if !takes_while_running(guest, key, new) {
            return Ok(());
        }
        check_device(cluster, key, new.unwrap_or_default())?;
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

/// What QEMU finds out only when it gets the device.
pub(super) fn check_device(cluster: &Cluster, key: &str, value: &str) -> Result<()> {
    if let Some(bridge) = bridge_of(key, value) {
        ensure!(
            cluster.bridges.contains(&bridge),
            "bridge '{bridge}' does not exist"
        );
    }
    Ok(())
}

fn bridge_of(key: &str, value: &str) -> Option<String> {
    (options::family(key) == "net").then(|| options::properties_of(key, value).remove("bridge"))?
}

fn takes_while_running(guest: &Guest, key: &str, new: Option<&str>) -> bool {
    let old = guest.get(key);
    let keeps = |settings: &[&str]| {
        old.zip(new).is_some_and(|(old, new)| {
            let (old, new) = (
                options::properties_of(key, old),
                options::properties_of(key, new),
            );
            settings
                .iter()
                .all(|setting| old.get(*setting) == new.get(*setting))
        })
    };
    match options::family(key) {
        "name" | "description" | "tags" | "onboot" | "protection" | "startup" | "shares"
        | "hookscript" | "lock" | "cpulimit" | "cpuunits" | "migrate_downtime"
        | "migrate_speed" | "vmstatestorage" | "unused" => true,
        _ if options::is_cloud_init(key) => true,
        "hotplug" => ["cpu", "memory"].iter().all(|feature| {
            guest.hot_plugs(feature)
                == format::split_list(new.unwrap_or_default()).any(|wanted| wanted == *feature)
        }),
        "memory" => guest.hot_plugs("memory"),
        "vcpus" => guest.hot_plugs("cpu"),
        "tablet" | "usb" => guest.hot_plugs("usb"),
        "balloon" => old != Some("0") && new != Some("0"),
        "agent" => keeps(&["enabled", "type"]),
        "net" => keeps(&NIC_SETTINGS_NEEDING_REPLUG) || guest.hot_plugs("network"),
        bus if options::is_drive(key) => {
            let is_cdrom = |value: Option<&str>| {
                value
                    .and_then(|value| Drive::parse(key, value))
                    .is_some_and(|drive| drive.is_cdrom())
            };
            if is_cdrom(old) && is_cdrom(new) {
                true
            } else if keeps(&["file"]) {
                keeps(&DISK_SETTINGS_NEEDING_RESTART)
            } else {
                matches!(bus, "scsi" | "virtio") && guest.hot_plugs("disk")
            }
        }
        _ => false,
    }
}
