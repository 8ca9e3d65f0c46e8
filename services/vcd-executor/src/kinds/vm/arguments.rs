//! Every argument of `vcd_vapp_vm` and `vcd_vm`, and where the plain ones go in a VM's document.

use std::sync::LazyLock;

use underpin_values::Type;

use super::disks::BUS_TYPES;
use crate::kinds::{common_arguments, metadata};
use crate::model::{Argument, Role};

/// Arguments in the `VmSpecSection`.
pub(super) const HARDWARE: [(&str, &str); 14] = [
    ("os_type", "OsType"),
    ("firmware", "Firmware"),
    ("hardware_version", "HardwareVersion"),
    ("cpus", "NumCpus"),
    ("cpu_cores", "NumCoresPerSocket"),
    ("cpu_reservation", "CpuResourceMhz/Reservation"),
    ("cpu_limit", "CpuResourceMhz/Limit"),
    ("cpu_priority", "CpuResourceMhz/SharesLevel"),
    ("cpu_shares", "CpuResourceMhz/Shares"),
    ("memory", "MemoryResourceMb/Configured"),
    ("memory_reservation", "MemoryResourceMb/Reservation"),
    ("memory_limit", "MemoryResourceMb/Limit"),
    ("memory_priority", "MemoryResourceMb/SharesLevel"),
    ("memory_shares", "MemoryResourceMb/Shares"),
];

pub(super) const CUSTOMIZATION: [(&str, &str); 14] = [
    ("enabled", "Enabled"),
    ("change_sid", "ChangeSid"),
    ("join_domain", "JoinDomainEnabled"),
    ("join_org_domain", "UseOrgSettings"),
    ("join_domain_name", "DomainName"),
    ("join_domain_user", "DomainUserName"),
    ("join_domain_password", "DomainUserPassword"),
    ("join_domain_account_ou", "MachineObjectOU"),
    ("allow_local_admin_password", "AdminPasswordEnabled"),
    ("auto_generate_password", "AdminPasswordAuto"),
    ("admin_password", "AdminPassword"),
    ("number_of_auto_logons", "AdminAutoLogonCount"),
    (
        "must_change_password_on_first_login",
        "ResetPasswordRequired",
    ),
    ("initscript", "CustomizationScript"),
];

/// In the order of the schema, as is the next.
pub(super) const BOOT_OPTIONS: [(&str, &str); 5] = [
    ("boot_delay", "BootDelay"),
    ("enter_bios_setup_on_next_boot", "EnterBIOSSetup"),
    ("boot_retry_enabled", "BootRetryEnabled"),
    ("boot_retry_delay", "BootRetryDelay"),
    ("efi_secure_boot", "EfiSecureBootEnabled"),
];

pub(super) const HOT_ADD: [(&str, &str); 2] = [
    ("memory_hot_add_enabled", "MemoryHotAddEnabled"),
    ("cpu_hot_add_enabled", "CpuHotAddEnabled"),
];

pub(super) const POLICIES: [(&str, &str); 2] = [
    ("placement_policy_id", "VmPlacementPolicy"),
    ("sizing_policy_id", "VmSizingPolicy"),
];

pub(super) static IN_VAPP: LazyLock<Vec<Argument>> = LazyLock::new(|| {
    all(
        Argument::text("vapp_name").identity().required(),
        "org vapp none",
    )
});

pub(super) static STANDALONE: LazyLock<Vec<Argument>> =
    LazyLock::new(|| all(Argument::text("vapp_name").result(), "org none"));

fn all(vapp_name: Argument, network_types: &'static str) -> Vec<Argument> {
    use Argument as A;
    let priority = |name| A::choice(name, "LOW NORMAL HIGH CUSTOM").computed();
    let own = [
        vapp_name,
        A::text("name").identity().required(),
        A::text("vapp_template_id").role(Role::Origin),
        A::text("template_name").role(Role::Origin),
        A::text("vm_name_in_template").role(Role::Origin),
        A::flag("consolidate_disks_on_create")
            .role(Role::Origin)
            .or(false),
        A::set(
            "override_template_disk",
            [
                A::choice("bus_type", BUS_TYPES).required(),
                A::number("size_in_mb").required(),
                A::number("bus_number").required(),
                A::number("unit_number").required(),
                A::number("iops"),
                A::text("storage_profile"),
            ],
        )
        .role(Role::Origin),
        A::text("catalog_name").role(Role::Local),
        A::flag("accept_all_eulas").role(Role::Local).or(true),
        A::flag("prevent_update_power_off")
            .role(Role::Local)
            .or(false),
        A::number("network_dhcp_wait_seconds").role(Role::Local),
        A::text("description").or(""),
        A::text("computer_name").computed(),
        A::flag("power_on").or(true),
        A::number("cpus").at_least(1).computed(),
        A::number("cpu_cores").at_least(1).computed(),
        A::number("cpu_reservation").computed(),
        A::number("cpu_limit").at_least(-1).computed(),
        A::number("cpu_shares").computed(),
        priority("cpu_priority"),
        A::number("memory").at_least(4).computed(),
        A::number("memory_reservation").computed(),
        A::number("memory_limit").at_least(-1).computed(),
        A::number("memory_shares").computed(),
        priority("memory_priority"),
        A::flag("cpu_hot_add_enabled").or(false),
        A::flag("memory_hot_add_enabled").or(false),
        A::flag("expose_hardware_virtualization").or(false),
        A::text("os_type").computed(),
        A::text("hardware_version").computed(),
        A::choice("firmware", "bios efi").computed(),
        A::text("storage_profile").computed(),
        A::text("sizing_policy_id").computed(),
        A::text("placement_policy_id").computed(),
        A::map("guest_properties"),
        network(network_types),
        A::set(
            "disk",
            [
                A::text("name").required(),
                A::text("bus_number").at_least(0).required(),
                A::text("unit_number").at_least(0).required(),
                A::number("size_in_mb").result(),
            ],
        ),
        customization(),
        A::block(
            "boot_options",
            [
                A::number("boot_delay").computed(),
                A::number("boot_retry_delay").computed(),
                A::flag("boot_retry_enabled").computed(),
                A::flag("efi_secure_boot").computed(),
                A::flag("enter_bios_setup_on_next_boot").role(Role::Unread),
            ],
        ),
    ];
    let unsupported = [
        A::text("copy_from_vm_id"),
        A::text("boot_image"),
        A::text("boot_image_id"),
        A::of("security_tags", Type::set(Type::String)),
        A::set("set_extra_config", [A::text("key"), A::text("value")]),
    ];
    let results = [
        A::text("href"),
        A::text("vapp_id"),
        A::text("vm_type"),
        A::number("status"),
        A::text("status_text"),
        A::map("inherited_metadata"),
        A::list(
            "extra_config",
            [A::text("key"), A::text("value"), A::flag("required")],
        ),
        A::list(
            "internal_disk",
            [
                A::text("disk_id"),
                A::text("bus_type"),
                A::number("size_in_mb"),
                A::number("bus_number"),
                A::number("unit_number"),
                A::flag("thin_provisioned"),
                A::number("iops"),
                A::text("storage_profile"),
            ],
        ),
    ];
    let unsupported = unsupported.map(|argument| argument.role(Role::Unsupported));
    itertools::chain!(
        common_arguments(),
        metadata::arguments(),
        own,
        unsupported,
        results.map(A::result)
    )
    .collect()
}

fn network(types: &'static str) -> Argument {
    Argument::list(
        "network",
        [
            Argument::choice("type", types).required(),
            Argument::choice("ip_allocation_mode", "POOL DHCP MANUAL NONE").required(),
            Argument::text("name"),
            Argument::address("ip").computed(),
            Argument::text("mac").any_case().computed(),
            Argument::text("adapter_type").any_case().computed(),
            Argument::flag("is_primary").computed(),
            Argument::flag("connected").or(true),
            Argument::text("secondary_ip").role(Role::Unsupported),
            Argument::text("secondary_ip_allocation_mode").role(Role::Unsupported),
        ],
    )
}

fn customization() -> Argument {
    let member = |name| match name {
        "admin_password" | "join_domain_password" => Argument::text(name).secret(),
        "initscript" | "join_domain_name" | "join_domain_user" | "join_domain_account_ou" => {
            Argument::text(name)
        }
        "number_of_auto_logons" => Argument::number(name),
        _ => Argument::flag(name),
    };
    let mut members = Vec::from(CUSTOMIZATION.map(|(name, _)| member(name).computed()));
    members.push(Argument::flag("force").role(Role::Local).or(false));
    Argument::block("customization", members)
}
