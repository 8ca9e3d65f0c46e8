//! The kinds of key in a VM's configuration.

/// Proxmox answers with a mask, so only its presence can be read.
pub(crate) const PASSWORD: &str = "cipassword";

/// What a configuration key is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Drive,
    Nic,
    Serial,
    Vga,
    Usb,
    Pci,
    CloudInit,
    Other,
}

impl Kind {
    pub(crate) fn of(key: &str) -> Kind {
        match stem(key) {
            "ide" | "sata" | "scsi" | "virtio" => Kind::Drive,
            "net" => Kind::Nic,
            "serial" => Kind::Serial,
            "vga" => Kind::Vga,
            "usb" => Kind::Usb,
            "hostpci" => Kind::Pci,
            "ipconfig" | "ciuser" | PASSWORD | "cicustom" | "sshkeys" | "nameserver"
            | "searchdomain" => Kind::CloudInit,
            _ => Kind::Other,
        }
    }
}

/// `scsi` for `scsi3`.
pub(super) fn stem(key: &str) -> &str {
    key.trim_end_matches(|c: char| c.is_ascii_digit())
}
