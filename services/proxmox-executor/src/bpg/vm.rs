//! Every argument of `proxmox_virtual_environment_vm`, and where it goes. The schema is made from
//! these tables, so an argument cannot be accepted without being given a meaning.

use underpin_values::{Schema, Type};

use super::argument::Absent::{Computed, Dropped, Refused, Sent, SentIfNew, Unsent};
use super::argument::Form::{Bool, Gibibytes, List, Natural, Positive, Text};
use super::argument::To::{Key, Nothing, Own, Part, Special};
use super::argument::{Argument as A, Block, Device, Form, To};
use crate::model::RUNNING;

const BUSES: &[&str] = &["ide", "sata", "scsi", "virtio"];
pub(super) const OPTICAL_BUSES: &[&str] = &["ide", "sata", "scsi"];

pub(super) fn schema() -> Schema {
    let texts = || Type::list(Type::String);
    VM.schema()
        // The cards may be given as blocks or as a list.
        .optional_computed(CARD.name, Type::list(CARD.schema().implied_type()))
        .computed("id", Type::String)
        .computed("ipv4_addresses", Type::list(texts()))
        .computed("ipv6_addresses", Type::list(texts()))
        .computed("mac_addresses", texts())
        .computed("network_interface_names", texts())
}

#[rustfmt::skip]
pub(super) const VM: Block = Block::new("", Device::Always, &[
    A("node_name", Text, To::Node, Refused),
    A("vm_id", Positive, Special, Computed),
    A("pool_id", Text, To::Pool, Computed),
    A("started", Form::Power, To::Power, Sent(RUNNING)),
    A("template", Bool, Key("template"), Unsent),
    A("name", Text, Key("name"), Unsent),
    A("description", Text, Key("description"), Dropped),
    A("tags", List(";"), Key("tags"), Unsent),
    A("on_boot", Bool, Key("onboot"), Sent("1")),
    A("protection", Bool, Key("protection"), SentIfNew("0")),
    A("acpi", Bool, Key("acpi"), SentIfNew("1")),
    A("bios", Text, Key("bios"), SentIfNew("seabios")),
    A("machine", Text, Key("machine"), Unsent),
    A("scsi_hardware", Text, Key("scsihw"), SentIfNew("virtio-scsi-pci")),
    A("tablet_device", Bool, Key("tablet"), SentIfNew("1")),
    A("keyboard_layout", Text, Key("keyboard"), SentIfNew("en-us")),
    A("boot_order", List(";"), Part("boot", "order"), Computed),
    A("hotplug", Text, Key("hotplug"), Computed),
    A("kvm_arguments", Text, Key("args"), Unsent),
    A("hook_script_file_id", Text, Key("hookscript"), Dropped),
    A("migrate", Bool, Special, Sent("0")),
    A("reboot", Bool, Special, Sent("0")),
    A("reboot_after_update", Bool, Special, Sent("1")),
    A("stop_on_destroy", Bool, Special, Sent("0")),
    A("purge_on_destroy", Bool, Special, Sent("1")),
    // A volume that the VM does not name is never ours to free.
    A("delete_unreferenced_disks_on_destroy", Bool, Nothing, Sent("1")),
    A("timeout_clone", Natural, Nothing, Sent("1800")),
    A("timeout_create", Natural, Nothing, Sent("1800")),
    A("timeout_migrate", Natural, Nothing, Sent("1800")),
    A("timeout_move_disk", Natural, Nothing, Sent("1800")),
    A("timeout_reboot", Natural, Nothing, Sent("1800")),
    A("timeout_shutdown_vm", Natural, Nothing, Sent("1800")),
    A("timeout_start_vm", Natural, Nothing, Sent("1800")),
    A("timeout_stop_vm", Natural, Nothing, Sent("300")),
]).holding(&[
    CLONE, AGENT, CPU, MEMORY, OPERATING_SYSTEM, STARTUP, SMBIOS, VGA, INITIALIZATION,
    DISK, CDROM, EFI_DISK, TPM_STATE, CARD, SERIAL, USB, PCI, NUMA, RNG, AUDIO, WATCHDOG,
    VIRTIOFS, AMD_SEV,
]);

#[rustfmt::skip]
pub(super) const CLONE: Block = Block::new("clone", Device::None, &[
    A("vm_id", Natural, Special, Refused),
    A("full", Bool, Special, Sent("1")),
    A("datastore_id", Text, Special, Unsent),
    // The source is found by its id, on whichever node it is.
    A("node_name", Text, Nothing, Unsent),
    A("retries", Natural, Nothing, Sent("1")),
]);

#[rustfmt::skip]
pub(super) const AGENT: Block = Block::new("agent", Device::Always, &[
    A("enabled", Bool, Part("agent", "enabled"), Sent("0")),
    A("trim", Bool, Part("agent", "fstrim_cloned_disks"), Sent("0")),
    A("type", Text, Part("agent", "type"), Sent("virtio")),
    A("timeout", Text, Special, Sent("15m")),
]).holding(&[Block::new("wait_for_ip", Device::None, &[
    A("disabled", Bool, Special, Sent("0")),
    A("ipv4", Bool, Special, Sent("0")),
    A("ipv6", Bool, Special, Sent("0")),
])]);

#[rustfmt::skip]
const CPU: Block = Block::new("cpu", Device::Always, &[
    A("cores", Natural, Key("cores"), Sent("1")),
    A("sockets", Natural, Key("sockets"), Sent("1")),
    A("type", Text, Part("cpu", "cputype"), Sent("qemu64")),
    A("flags", List(";"), Part("cpu", "flags"), Dropped),
    A("numa", Bool, Key("numa"), Sent("0")),
    A("hotplugged", Positive, Key("vcpus"), Unsent),
    A("limit", Positive, Key("cpulimit"), Unsent),
    A("units", Positive, Key("cpuunits"), Computed),
    A("affinity", Text, Key("affinity"), Unsent),
    A("architecture", Text, Key("arch"), Unsent),
]);

#[rustfmt::skip]
const MEMORY: Block = Block::new("memory", Device::Always, &[
    A("dedicated", Natural, Part("memory", "current"), Sent("512")),
    A("floating", Natural, Key("balloon"), Sent("0")),
    A("shared", Positive, Part("ivshmem", "size"), Unsent),
    A("hugepages", Text, Key("hugepages"), Unsent),
    A("keep_hugepages", Bool, Key("keephugepages"), Unsent),
]);

#[rustfmt::skip]
const OPERATING_SYSTEM: Block = Block::new("operating_system", Device::Always, &[
    A("type", Text, Key("ostype"), Sent("other")),
]);

#[rustfmt::skip]
const STARTUP: Block = Block::new("startup", Device::None, &[
    A("order", Natural, Part("startup", "order"), Dropped),
    A("up_delay", Natural, Part("startup", "up"), Dropped),
    A("down_delay", Natural, Part("startup", "down"), Dropped),
]);

#[rustfmt::skip]
const SMBIOS: Block = Block::new("smbios", Device::None, &[
    A("family", Text, Part("smbios1", "family"), Dropped),
    A("manufacturer", Text, Part("smbios1", "manufacturer"), Dropped),
    A("product", Text, Part("smbios1", "product"), Dropped),
    A("serial", Text, Part("smbios1", "serial"), Dropped),
    A("sku", Text, Part("smbios1", "sku"), Dropped),
    A("version", Text, Part("smbios1", "version"), Dropped),
    A("uuid", Text, Part("smbios1", "uuid"), Computed),
]);

#[rustfmt::skip]
const VGA: Block = Block::new("vga", Device::Key("vga"), &[
    A("type", Text, Own("type"), Sent("std")),
    A("memory", Positive, Own("memory"), Sent("16")),
    A("clipboard", Text, Own("clipboard"), Dropped),
    // Early releases only.
    A("enabled", Bool, Special, Sent("1")),
]);

#[rustfmt::skip]
const INITIALIZATION: Block = Block::new("initialization", Device::None, &[
    A("datastore_id", Text, To::CloudInitStorage, Sent("local-lvm")),
    A("interface", Text, Special, Unsent),
    A("file_format", Text, Special, Unsent),
    A("type", Text, Key("citype"), Computed),
    A("upgrade", Bool, Key("ciupgrade"), Computed),
    A("user_data_file_id", Text, Part("cicustom", "user"), Computed),
    A("vendor_data_file_id", Text, Part("cicustom", "vendor"), Computed),
    A("network_data_file_id", Text, Part("cicustom", "network"), Computed),
    A("meta_data_file_id", Text, Part("cicustom", "meta"), Computed),
]).holding(&[
    Block::new("dns", Device::None, &[
        A("domain", Text, Key("searchdomain"), Unsent),
        A("servers", List(" "), Key("nameserver"), Unsent),
        // Early releases only.
        A("server", Text, Special, Unsent),
    ]),
    Block::new("user_account", Device::None, &[
        A("username", Text, Key("ciuser"), Unsent),
        A("password", Text, Key("cipassword"), Unsent),
        A("keys", List("\n"), Key("sshkeys"), Unsent),
    ]),
    IP_CONFIG,
]);

#[rustfmt::skip]
pub(super) const IP_CONFIG: Block =
    Block::new("ip_config", Device::Numbered("ipconfig", 32), &[]).holding(&[
        Block::new("ipv4", Device::None, &[
            A("address", Text, Own("ip"), Dropped),
            A("gateway", Text, Own("gw"), Dropped),
        ]),
        Block::new("ipv6", Device::None, &[
            A("address", Text, Own("ip6"), Dropped),
            A("gateway", Text, Own("gw6"), Dropped),
        ]),
    ]);

#[rustfmt::skip]
const DISK: Block = Block::new("disk", Device::NamedBy("interface", BUSES), &[
    A("interface", Text, Special, Refused),
    A("datastore_id", Text, To::Storage, Sent("local-lvm")),
    A("size", Gibibytes, To::Size, SentIfNew("8G")),
    A("file_format", Text, To::Format, Computed),
    A("path_in_datastore", Text, Special, Computed),
    A("import_from", Text, Special, Unsent),
    A("file_id", Text, Special, Unsent),
    A("aio", Text, Own("aio"), Sent("io_uring")),
    A("cache", Text, Own("cache"), Sent("none")),
    A("discard", Text, Own("discard"), Sent("ignore")),
    A("backup", Bool, Own("backup"), Sent("1")),
    A("replicate", Bool, Own("replicate"), Sent("1")),
    A("iothread", Bool, Own("iothread"), Sent("0")),
    A("ssd", Bool, Own("ssd"), Sent("0")),
    A("serial", Text, Own("serial"), Dropped),
    A("queues", Positive, Own("queues"), Unsent),
]).holding(&[Block::new("speed", Device::None, &[
    A("read", Positive, Own("mbps_rd"), Unsent),
    A("read_burstable", Positive, Own("mbps_rd_max"), Unsent),
    A("write", Positive, Own("mbps_wr"), Unsent),
    A("write_burstable", Positive, Own("mbps_wr_max"), Unsent),
    A("iops_read", Positive, Own("iops_rd"), Unsent),
    A("iops_read_burstable", Positive, Own("iops_rd_max"), Unsent),
    A("iops_write", Positive, Own("iops_wr"), Unsent),
    A("iops_write_burstable", Positive, Own("iops_wr_max"), Unsent),
])]);

#[rustfmt::skip]
pub(super) const CDROM: Block = Block::new("cdrom", Device::NamedBy("interface", OPTICAL_BUSES), &[
    A("interface", Text, Special, Sent("ide3")),
    A("file_id", Text, Own("file"), Unsent),
    A("enabled", Bool, Special, Sent("0")),
]);

#[rustfmt::skip]
const EFI_DISK: Block = Block::new("efi_disk", Device::Key("efidisk0"), &[
    A("datastore_id", Text, To::Storage, Sent("local-lvm")),
    A("file_format", Text, To::Format, Computed),
    A("type", Text, Own("efitype"), SentIfNew("2m")),
    A("pre_enrolled_keys", Bool, Own("pre-enrolled-keys"), SentIfNew("0")),
]);

#[rustfmt::skip]
const TPM_STATE: Block = Block::new("tpm_state", Device::Key("tpmstate0"), &[
    A("datastore_id", Text, To::Storage, Sent("local-lvm")),
    A("version", Text, Own("version"), SentIfNew("v2.0")),
]);

#[rustfmt::skip]
pub(super) const CARD: Block = Block::new("network_device", Device::Numbered("net", 32), &[
    A("enabled", Bool, Special, Sent("1")),
    A("model", Text, Own("model"), Sent("virtio")),
    A("bridge", Text, Own("bridge"), Sent("vmbr0")),
    A("mac_address", Text, Own("macaddr"), Computed),
    A("vlan_id", Positive, Own("tag"), Dropped),
    A("trunks", Text, Own("trunks"), Dropped),
    A("firewall", Bool, Own("firewall"), Sent("0")),
    A("disconnected", Bool, Own("link_down"), Dropped),
    A("mtu", Positive, Own("mtu"), Dropped),
    A("queues", Positive, Own("queues"), Dropped),
    A("rate_limit", Positive, Own("rate"), Dropped),
]);

#[rustfmt::skip]
pub(super) const SERIAL: Block = Block::new("serial_device", Device::Numbered("serial", 4), &[
    A("device", Text, Own("type"), Sent("socket")),
]);

#[rustfmt::skip]
const USB: Block = Block::new("usb", Device::Numbered("usb", 14), &[
    A("host", Text, Own("host"), Dropped),
    A("mapping", Text, Own("mapping"), Dropped),
    A("usb3", Bool, Own("usb3"), Sent("0")),
]);

#[rustfmt::skip]
const PCI: Block = Block::new("hostpci", Device::NamedBy("device", &["hostpci"]), &[
    A("device", Text, Special, Refused),
    A("id", Text, Own("host"), Dropped),
    A("mapping", Text, Own("mapping"), Dropped),
    A("mdev", Text, Own("mdev"), Dropped),
    A("pcie", Bool, Own("pcie"), Sent("0")),
    A("rombar", Bool, Own("rombar"), Sent("0")),
    A("rom_file", Text, Own("romfile"), Dropped),
    A("xvga", Bool, Own("x-vga"), Sent("0")),
]);

#[rustfmt::skip]
const NUMA: Block = Block::new("numa", Device::NamedBy("device", &["numa"]), &[
    A("device", Text, Special, Refused),
    A("cpus", Text, Own("cpus"), Refused),
    A("memory", Natural, Own("memory"), Refused),
    A("hostnodes", Text, Own("hostnodes"), Dropped),
    A("policy", Text, Own("policy"), Sent("preferred")),
]);

#[rustfmt::skip]
const RNG: Block = Block::new("rng", Device::Key("rng0"), &[
    A("source", Text, Own("source"), Refused),
    A("max_bytes", Positive, Own("max_bytes"), Sent("1024")),
    A("period", Positive, Own("period"), Sent("1000")),
]);

#[rustfmt::skip]
const AUDIO: Block = Block::new("audio_device", Device::Key("audio0"), &[
    A("enabled", Bool, Special, Sent("1")),
    A("device", Text, Own("device"), Sent("intel-hda")),
    A("driver", Text, Own("driver"), Sent("spice")),
]);

#[rustfmt::skip]
const WATCHDOG: Block = Block::new("watchdog", Device::Key("watchdog"), &[
    A("enabled", Bool, Special, Sent("0")),
    A("model", Text, Own("model"), Sent("i6300esb")),
    A("action", Text, Own("action"), Sent("none")),
]);

#[rustfmt::skip]
const VIRTIOFS: Block = Block::new("virtiofs", Device::Numbered("virtiofs", 10), &[
    A("mapping", Text, Own("dirid"), Refused),
    A("cache", Text, Own("cache"), Sent("auto")),
    A("direct_io", Bool, Own("direct-io"), Sent("0")),
    A("expose_acl", Bool, Own("expose-acl"), Sent("0")),
    A("expose_xattr", Bool, Own("expose-xattr"), Sent("0")),
]);

#[rustfmt::skip]
const AMD_SEV: Block = Block::new("amd_sev", Device::Key("amd-sev"), &[
    A("type", Text, Own("type"), Sent("std")),
    A("allow_smt", Bool, Own("allow-smt"), Sent("1")),
    A("kernel_hashes", Bool, Own("kernel-hashes"), Sent("0")),
    A("no_debug", Bool, Own("no-debug"), Sent("0")),
    A("no_key_sharing", Bool, Own("no-key-sharing"), Sent("0")),
]);
