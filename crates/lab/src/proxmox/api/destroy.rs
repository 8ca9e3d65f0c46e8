//! Destroying a guest.

use serde_json::Value;

use crate::proxmox::cluster::Cluster;
use crate::proxmox::drive::Drive;
use crate::proxmox::error::{Result, ensure};
use crate::proxmox::guest::Guest;
use crate::proxmox::router::{Call, Endpoint};
use crate::proxmox::schema::flag;
use crate::proxmox::storage;

pub(super) fn endpoints() -> Vec<Endpoint> {
    let switches = ["purge", "destroy-unreferenced-disks", "skiplock"].map(flag);
    vec![
        Endpoint::on_guest("DELETE", "", destroy)
            .needs(&["VM.Allocate"])
            .forks()
            .takes(switches),
    ]
}

fn destroy(call: &mut Call<'_>) -> Result<Value> {
    let (skips_lock, purges, sweeps) = (
        call.skips_lock()?,
        call.params.flag("purge"),
        call.params.flag("destroy-unreferenced-disks"),
    );
    check(call.cluster, call.guest()?, purges)?;
    call.fork("qmdestroy", |task| async move {
        task.lock_guest().await?;
        task.edit(|cluster, guest| {
            check(cluster, guest, purges)?;
            if !skips_lock {
                guest.check_lock()?;
            }
            for (_, drive) in guest.drives() {
                let is_base = cluster.storages.has_linked_clones(&guest.node, &drive.file);
                ensure!(
                    !is_base,
                    "base volume '{}' is still in use by linked cloned",
                    drive.file
                );
            }
            Ok(())
        })?;
        task.work().await?;
        task.edit(|cluster, guest| {
            free_volumes(cluster, guest, sweeps);
            guest.config = [("lock".into(), "destroyed".into())].into();
            guest.pending.clear();
            guest.pool = None;
            Ok(())
        })?;
        task.pause().await;
        task.step(|cluster| {
            cluster.ha_resources.remove(&task.spec.vmid);
            cluster.guests.remove(&task.spec.vmid);
        });
        Ok(())
    })
}

fn check(cluster: &Cluster, guest: &Guest, purges: bool) -> Result<()> {
    let vmid = guest.vmid;
    guest.check_unprotected(&format!("can't remove VM {vmid}"))?;
    ensure!(
        purges || cluster.ha_state(vmid).is_none(),
        "unable to remove VM {vmid} - used in HA resources and purge parameter not set."
    );
    ensure!(!guest.is_running(), "VM {vmid} is running - destroy failed");
    Ok(())
}

pub(in crate::proxmox) fn free_volumes(cluster: &mut Cluster, guest: &Guest, sweeps: bool) {
    let planned = guest.with_pending();
    let referenced = guest
        .config
        .iter()
        .chain(&planned)
        .filter_map(|(key, value)| Drive::parse(key, value));
    for drive in referenced.filter(|drive| drive.is_owned_by(guest.vmid)) {
        cluster.storages.free(&guest.node, &drive.file);
    }
    if sweeps {
        let volumes = &mut cluster.storages.volumes;
        volumes.retain(|volume| {
            !volume.is_visible_from(&guest.node) || storage::owner(&volume.id) != Some(guest.vmid)
        });
    }
}
