//! Simulators of Proxmox VE and NetBox.
