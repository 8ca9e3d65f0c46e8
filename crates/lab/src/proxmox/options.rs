//! The keys of a VM's configuration.

use std::sync::LazyLock;

use serde_json::Value;

use super::format::{self, pattern};
use super::property::{self, Properties};
use super::schema::{
    self, Kind, Param, alias, choice, flag, formatted, integer, list, number, properties, text,
};

const NIC_MODELS: &str = "e1000 e1000-82540em e1000-82544gc e1000-82545em e1000e i82551 i82557b i82559er \
                          ne2k_isa ne2k_pci pcnet rtl8139 virtio vmxnet3";
const IMAGE_FORMATS: &str = "raw qcow qed qcow2 vmdk cloop";

pub(super) static OPTIONS: LazyLock<Vec<Param>> =
    LazyLock::new(|| [general(), compute(), devices(), drives(), cloud_init()].concat());

pub(super) fn find(key: &str) -> Option<&'static Param> {
    schema::find(&OPTIONS, key)
}

/// `scsi` for `scsi3`; a key without a number is its own family.
pub(super) fn family(key: &str) -> &str {
    key.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// Whether the key attaches a volume to the guest, which `unusedN` does not.
pub(super) fn is_drive(key: &str) -> bool {
    matches!(
        family(key),
        "ide" | "sata" | "scsi" | "virtio" | "efidisk" | "tpmstate"
    )
}

pub(super) fn is_cloud_init(key: &str) -> bool {
    matches!(
        family(key),
        "cicustom"
            | "cipassword"
            | "citype"
            | "ciupgrade"
            | "ciuser"
            | "ipconfig"
            | "nameserver"
            | "searchdomain"
            | "sshkeys"
    )
}

/// The properties in a value that has already passed its checks.
pub(super) fn properties_of(key: &str, value: &str) -> Properties {
    match find(key).map(|option| &option.kind) {
        Some(Kind::Properties(fields)) => property::parse(fields, value).unwrap_or_default(),
        _ => Properties::new(),
    }
}

/// The mapping that a device refers to, such as `pci/gpu`.
pub(super) fn mapping(key: &str, value: &str) -> Option<String> {
    let (kind, property) = match family(key) {
        "hostpci" => ("pci", "mapping"),
        "usb" => ("usb", "mapping"),
        "virtiofs" => ("dir", "dirid"),
        _ => return None,
    };
    Some(format!(
        "{kind}/{}",
        properties_of(key, value).get(property)?
    ))
}

/// A value as the API shows it.
pub(super) fn to_json(key: &str, value: &str) -> Value {
    match find(key).map(|option| &option.kind) {
        _ if key == "cipassword" => "**********".into(),
        Some(Kind::Boolean | Kind::Integer) => value
            .parse::<i64>()
            .map_or_else(|_| value.into(), Value::from),
        _ => value.into(),
    }
}

fn general() -> Vec<Param> {
    let boot_device = pattern!(
        r"(ide|sata|scsi|virtio|net|usb|hostpci)\d+",
        "invalid boot device '{}'"
    );
    let startup = pattern!(
        r"(((order|up|down)=)?\d+,?)+",
        "unable to parse startup options"
    );
    vec![
        formatted("name", format::DNS_NAME),
        text("description").max_length(8192),
        list("tags", format::TAG),
        flag("template"),
        flag("protection"),
        flag("onboot"),
        flag("autostart"),
        flag("freeze"),
        flag("reboot"),
        formatted("startup", startup),
        formatted(
            "startdate",
            pattern!(r"now|\d{4}(-\d\d?){2}(T\d\d?(:\d\d?){2})?"),
        ),
        properties(
            "boot",
            [
                formatted("legacy", pattern!("[acdn]{1,4}")).bare(),
                list("order", boot_device),
            ],
        ),
        formatted("bootdisk", pattern!(r"(ide|sata|scsi|virtio)\d+")),
        choice("bios", "seabios ovmf"),
        choice(
            "ostype",
            "other wxp w2k w2k3 w2k8 wvista win7 win8 win10 win11 l24 l26 solaris",
        ),
        choice(
            "keyboard",
            "da de de-ch en-gb en-us es fi fr fr-be fr-ca fr-ch hu is it ja lt mk nl no pl pt pt-br sl sv tr",
        ),
        choice(
            "lock",
            "backup clone create migrate rollback snapshot snapshot-delete suspended suspending",
        ),
        flag("localtime"),
        flag("tdf"),
        text("args"),
        formatted("hookscript", format::VOLUME_ID),
        formatted("vmstatestorage", format::STORAGE_ID),
        formatted(
            "vmgenid",
            pattern!(r"[01]|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}"),
        ),
        number("migrate_downtime").min(0),
        integer("migrate_speed").min(0),
        list(
            "hotplug",
            pattern!(
                "[01]|network|disk|cpu|memory|usb|cloudinit",
                "invalid hotplug feature '{}'"
            ),
        ),
        properties(
            "agent",
            [
                flag("enabled").required().bare(),
                choice("type", "virtio isa"),
                flag("fstrim_cloned_disks"),
                flag("freeze-fs"),
                alias("freeze-fs-on-backup", "freeze-fs"),
                alias("guest-fsfreeze", "freeze-fs"),
            ],
        ),
    ]
}

fn compute() -> Vec<Param> {
    let cpu = "flags hv-vendor-id phys-bits guest-phys-bits reported-model level"
        .split(' ')
        .map(text);
    vec![
        integer("cores").min(1),
        integer("sockets").min(1),
        integer("smp").min(1),
        integer("vcpus").min(1),
        properties("cpu", cpu.chain([text("cputype").bare(), flag("hidden")])),
        number("cpulimit").range(0, 128),
        integer("cpuunits").range(1, 262_144),
        formatted(
            "affinity",
            pattern!(r"\d+(-\d+)?(,\d+(-\d+)?)*", "invalid range: {}"),
        ),
        choice("arch", "x86_64 aarch64"),
        flag("kvm"),
        flag("acpi"),
        properties(
            "amd-sev",
            ["allow-smt", "kernel-hashes", "no-debug", "no-key-sharing"]
                .map(flag)
                .into_iter()
                .chain([choice("type", "std es snp").required().bare()]),
        ),
        text("intel-tdx").since_9(),
        properties("memory", [integer("current").min(16).required().bare()]),
        integer("balloon").min(0),
        integer("shares").range(0, 50_000),
        flag("allow-ksm").since_9(),
        choice("hugepages", "any 2 1024"),
        flag("keephugepages"),
        flag("numa"),
        properties(
            "numa",
            [
                formatted("cpus", format::ID_RANGES).required(),
                formatted("hostnodes", format::ID_RANGES),
                number("memory"),
                choice("policy", "preferred bind interleave"),
            ],
        )
        .slots(8),
    ]
}

pub(super) fn machine() -> Param {
    let kind = pattern!(
        r"pc|q35|(pc(-i440fx|-q35)?-\d+(\.\d+)+(\+pve\d+)?(\.pxe)?)|virt(-\d+(\.\d+)+)?(\+pve\d+)?"
    );
    properties(
        "machine",
        [
            formatted("type", kind).max_length(40).bare(),
            choice("viommu", "intel virtio"),
            number("aw-bits").range(32, 64),
            flag("enable-s3"),
            flag("enable-s4"),
        ],
    )
}

fn devices() -> Vec<Param> {
    let nic = [
        choice("model", NIC_MODELS).required().bare(),
        formatted("macaddr", format::MAC),
        formatted("bridge", format::BRIDGE),
        integer("tag").range(1, 4094),
        formatted("trunks", format::ID_RANGES),
        flag("firewall"),
        flag("link_down"),
        integer("mtu").range(1, 65_520),
        integer("queues").range(0, 64),
        number("rate").min(0),
    ];
    let smbios = "family manufacturer product serial sku version"
        .split(' ')
        .map(|name| formatted(name, pattern!("[[:alnum:]+/]+={0,2}")));
    let pci = "mapping mdev romfile driver device-id vendor-id sub-device-id sub-vendor-id"
        .split(' ')
        .map(text);
    let pci_flags = ["pcie", "rombar", "x-vga", "legacy-igd"].map(flag);
    let usb_host = pattern!(r"(0x)?[[:xdigit:]]{4}:(0x)?[[:xdigit:]]{4}|\d+-\d+(\.\d+)*|(?i)spice");
    let displays = "cirrus none qxl qxl2 qxl3 qxl4 serial0 serial1 serial2 serial3 std virtio virtio-gl vmware";
    vec![
        properties(
            "net",
            NIC_MODELS
                .split_whitespace()
                .map(|model| alias(model, "macaddr"))
                .chain(nic),
        )
        .slots(32),
        machine(),
        choice(
            "scsihw",
            "lsi lsi53c810 megasas pvscsi virtio-scsi-pci virtio-scsi-single",
        ),
        flag("tablet"),
        properties(
            "smbios1",
            smbios.chain([formatted("uuid", format::UUID), flag("base64")]),
        )
        .max_length(512),
        properties(
            "vga",
            [
                choice("type", displays).bare(),
                integer("memory").range(4, 512),
                choice("clipboard", "vnc"),
            ],
        ),
        formatted("serial", pattern!("socket|/dev/.+")).slots(4),
        formatted("parallel", pattern!(r"/dev/(parport|usb/lp)\d+")).slots(3),
        properties(
            "usb",
            [
                formatted("host", usb_host).bare(),
                formatted("mapping", format::CONFIG_ID),
                flag("usb3"),
            ],
        )
        .slots(14),
        properties("hostpci", pci.chain(pci_flags).chain([text("host").bare()])).slots(16),
        properties(
            "audio0",
            [
                choice("device", "ich9-intel-hda intel-hda AC97").required(),
                choice("driver", "spice none"),
            ],
        ),
        properties(
            "rng0",
            [
                choice("source", "/dev/urandom /dev/random /dev/hwrng")
                    .required()
                    .bare(),
                integer("max_bytes"),
                integer("period"),
            ],
        ),
        properties(
            "watchdog",
            [
                choice("model", "i6300esb ib700").bare(),
                choice("action", "reset shutdown poweroff pause debug none"),
            ],
        ),
        properties(
            "ivshmem",
            [
                integer("size").min(1).required(),
                formatted("name", pattern!("[[:alnum:]-]+")),
            ],
        ),
        properties(
            "spice_enhancements",
            [
                flag("foldersharing"),
                choice("videostreaming", "off all filter"),
            ],
        ),
        properties(
            "virtiofs",
            [
                formatted("dirid", format::CONFIG_ID).required().bare(),
                choice("cache", "auto always metadata never"),
                flag("direct-io"),
                flag("expose-acl"),
                flag("expose-xattr"),
            ],
        )
        .slots(10),
    ]
}

fn drives() -> Vec<Param> {
    let image = |formats| {
        vec![
            formatted("file", format::VOLUME_OR_PATH).required().bare(),
            alias("volume", "file"),
            formatted("import-from", format::VOLUME_OR_PATH),
            formatted("size", format::DISK_SIZE),
            choice("format", formats),
        ]
    };
    let behaviour = vec![
        choice("media", "cdrom disk"),
        choice("aio", "native threads io_uring"),
        choice("cache", "none writethrough writeback unsafe directsync"),
        choice("discard", "ignore on"),
        choice("rerror", "ignore report stop"),
        choice("werror", "enospc ignore report stop"),
        formatted("serial", format::URL_ENCODED).max_length(60),
    ];
    let switches = ["backup", "detect_zeroes", "replicate", "shared", "snapshot"]
        .map(flag)
        .to_vec();
    let common = [image(IMAGE_FORMATS), behaviour, switches, throttles()].concat();
    let on_bus =
        |bus, extra: &[&[Param]]| properties(bus, [common.clone(), extra.concat()].concat());

    let emulated = [
        flag("ssd"),
        formatted("wwn", pattern!("0x[[:xdigit:]]{16}")),
    ];
    let paravirtual = [flag("iothread"), flag("ro")];
    let ide = [formatted("model", format::URL_ENCODED).max_length(120)];
    let scsi = [
        integer("queues").min(2),
        flag("scsiblock"),
        formatted("vendor", pattern!(r"[\w\s-]{0,8}")),
        formatted("product", pattern!(r"[\w\s-]{0,16}")),
    ];
    let efi = vec![
        choice("efitype", "2m 4m"),
        flag("pre-enrolled-keys"),
        choice("ms-cert", "2011 2023 2023k 2023w"),
    ];
    vec![
        on_bus("ide", &[&emulated, &ide]).slots(4),
        on_bus("cdrom", &[&emulated, &ide]),
        on_bus("sata", &[&emulated]).slots(6),
        on_bus("scsi", &[&emulated, &paravirtual, &scsi]).slots(31),
        on_bus("virtio", &[&paravirtual]).slots(16),
        properties("efidisk0", [image(IMAGE_FORMATS), efi].concat()),
        properties(
            "tpmstate0",
            [
                image("raw qcow2 vmdk"),
                vec![choice("version", "v1.2 v2.0")],
            ]
            .concat(),
        ),
        properties(
            "unused",
            [
                formatted("file", format::VOLUME_ID).required().bare(),
                alias("volume", "file"),
            ],
        )
        .slots(256),
    ]
}

fn throttles() -> Vec<Param> {
    let mut limits = vec![
        alias("bps_rd_length", "bps_rd_max_length"),
        alias("bps_wr_length", "bps_wr_max_length"),
        alias("iops_rd_length", "iops_rd_max_length"),
        alias("iops_wr_length", "iops_wr_max_length"),
    ];
    for direction in ["", "_rd", "_wr"] {
        limits.extend([
            integer(&format!("bps{direction}")),
            integer(&format!("bps{direction}_max_length")).min(1),
            number(&format!("mbps{direction}")),
            number(&format!("mbps{direction}_max")),
            integer(&format!("iops{direction}")),
            integer(&format!("iops{direction}_max")),
            integer(&format!("iops{direction}_max_length")).min(1),
        ]);
    }
    limits
}

fn cloud_init() -> Vec<Param> {
    let addresses = [
        formatted("ip", format::IPV4_CONFIG),
        formatted("gw", format::IPV4).requires("ip"),
        formatted("ip6", format::IPV6_CONFIG),
        formatted("gw6", format::IPV6).requires("ip6"),
    ];
    vec![
        choice("citype", "configdrive2 nocloud opennebula"),
        properties(
            "cicustom",
            ["meta", "network", "user", "vendor"].map(|part| formatted(part, format::VOLUME_ID)),
        ),
        text("ciuser"),
        text("cipassword"),
        flag("ciupgrade"),
        formatted("sshkeys", format::URL_ENCODED),
        list("nameserver", format::ADDRESS),
        text("searchdomain"),
        properties("ipconfig", addresses).slots(32),
    ]
}
