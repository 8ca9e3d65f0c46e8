//! What Proxmox finds out about a configuration only when it starts QEMU or hands it a device.

use super::cluster::Cluster;
use super::error::{Result, ensure};
use super::guest::{Guest, memory_mib};
use super::options;

/// The memory that a guest with memory hot-plug starts with, before any module is added.
pub(super) const STATIC_MEMORY_MIB: u64 = 1024;
const MODULES_PER_SIZE: u64 = 32;

pub(super) fn check_bootable(cluster: &Cluster, guest: &Guest) -> Result<()> {
    let cores = cluster.nodes.get(&guest.node).map_or(0, |node| node.cores);
    ensure!(
        guest.cpus() <= cores,
        "MAX {cores} vcpus allowed per VM on this node"
    );
    check_memory(guest)?;
    let images = guest
        .drives()
        .filter(|(_, drive)| drive.storage().is_some());
    let snippets = guest.properties("cicustom").into_values();
    let hook = guest.get("hookscript").map(str::to_owned);
    for volume in images
        .map(|(_, drive)| drive.file)
        .chain(snippets)
        .chain(hook)
    {
        cluster.storages.volume(&guest.node, &volume)?;
    }
    let is_q35 = guest.get("machine").is_some_and(|it| it.contains("q35"));
    for (key, value) in &guest.config {
        check_device(cluster, key, value)?;
        let wants_pcie = options::family(key) == "hostpci"
            && guest
                .properties(key)
                .get("pcie")
                .is_some_and(|it| it == "1");
        ensure!(is_q35 || !wants_pcie, "q35 machine model is not enabled");
    }
    let vcpus = guest.get("vcpus").and_then(|count| count.parse().ok());
    ensure!(
        vcpus.unwrap_or(0) <= guest.cpus() && !guest.quirks.fails_to_start,
        "start failed: QEMU exited with code 1"
    );
    Ok(())
}

fn check_memory(guest: &Guest) -> Result<()> {
    let family = |name| {
        (guest.config.keys()).filter(move |key| *key != name && options::family(key) == name)
    };
    let memory = memory_mib(&guest.config);
    if guest.hot_plugs("memory") {
        ensure!(
            guest.flag("numa"),
            "NUMA needs to be enabled for memory hotplug"
        );
        ensure!(
            family("numa").next().is_none(),
            "cannot enable memory hotplugging with custom NUMA topology"
        );
        ensure!(
            memory >= STATIC_MEMORY_MIB,
            "minimum memory must be {STATIC_MEMORY_MIB}MB"
        );
        ensure!(
            family("virtiofs").next().is_none(),
            "Memory hotplug does not work in combination with virtio-fs."
        );
        check_modules(memory)?;
    }
    ensure!(
        guest.flag("numa") || guest.get("hugepages").is_none(),
        "numa needs to be enabled to use hugepages"
    );
    let share = |key: &String| guest.properties(key).get("memory")?.parse::<u64>().ok();
    let shared_out = family("numa")
        .filter_map(share)
        .fold(0, u64::saturating_add);
    ensure!(
        !guest.flag("numa") || shared_out == 0 || shared_out == memory,
        "total memory for NUMA nodes must be equal to vm static memory"
    );
    Ok(())
}

/// Memory is plugged in modules of 512 MiB at first, and then of ever twice the size.
pub(super) fn check_modules(memory: u64) -> Result<()> {
    let (mut rest, mut module) = (memory.saturating_sub(STATIC_MEMORY_MIB), 512_u64);
    while rest > module.saturating_mul(MODULES_PER_SIZE) {
        rest -= module * MODULES_PER_SIZE;
        module *= 2;
    }
    ensure!(
        rest.is_multiple_of(module),
        "memory size ({memory}) must be aligned to {module} for hotplugging"
    );
    Ok(())
}

pub(super) fn check_device(cluster: &Cluster, key: &str, value: &str) -> Result<()> {
    if options::family(key) == "net"
        && let Some(bridge) = options::properties_of(key, value).remove("bridge")
    {
        ensure!(
            cluster.bridges.contains(&bridge),
            "bridge '{bridge}' does not exist"
        );
    }
    if let Some((known, mapping)) = cluster.mappings.as_ref().zip(options::mapping(key, value)) {
        ensure!(
            known.contains(&mapping),
            "device mapping not found for '{mapping}'"
        );
    }
    Ok(())
}
