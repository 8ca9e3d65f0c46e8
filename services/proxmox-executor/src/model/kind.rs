//! The kinds of key in a VM's configuration.

/// Proxmox answers with a mask, so only its presence can be read.
pub(crate) const PASSWORD: &str = "cipassword";

/// What a configuration key is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Drive,
    /// The EFI variables and the TPM state, which are volumes without a size to choose.
    Firmware,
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
            "efidisk" | "tpmstate" => Kind::Firmware,
            "net" => Kind::Nic,
            "serial" => Kind::Serial,
            "vga" => Kind::Vga,
            "usb" => Kind::Usb,
            "hostpci" => Kind::Pci,
            "ipconfig" | "ciuser" | PASSWORD | "cicustom" | "sshkeys" | "nameserver"
            | "searchdomain" | "citype" | "ciupgrade" => Kind::CloudInit,
            _ => Kind::Other,
        }
    }

    pub(crate) fn holds_volume(self) -> bool {
        matches!(self, Kind::Drive | Kind::Firmware)
    }

    /// Whether a boot order can name it.
    pub(crate) fn is_bootable(self) -> bool {
        matches!(self, Kind::Drive | Kind::Nic | Kind::Usb | Kind::Pci)
    }
}

/// `scsi` for `scsi3`.
pub(crate) fn stem(key: &str) -> &str {
    key.trim_end_matches(|c: char| c.is_ascii_digit())
}
