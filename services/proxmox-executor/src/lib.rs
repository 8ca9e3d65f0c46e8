//! Manages virtual machines on Proxmox VE.
