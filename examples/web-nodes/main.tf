# Web servers on Proxmox VE, each with the next free address of a NetBox prefix.
# Both providers take their endpoints and credentials from the environment.

terraform {
  required_providers {
    netbox  = { source = "e-breuninger/netbox" }
    proxmox = { source = "Telmate/proxmox", version = "~> 2.9" }
  }
}

data "netbox_prefix" "web" {
  prefix = var.prefix
}

resource "netbox_available_ip_address" "web" {
  count = var.servers

  prefix_id   = data.netbox_prefix.web.id
  description = "web-${count.index}"
}

resource "proxmox_vm_qemu" "web" {
  count = var.servers

  name        = "web-${count.index}"
  target_node = var.node
  clone       = var.template
  memory      = var.memory

  os_type   = "cloud-init"
  ipconfig0 = "ip=${netbox_available_ip_address.web[count.index].ip_address},gw=${cidrhost(var.prefix, 1)}"

  disk {
    type    = "scsi"
    storage = var.storage
    size    = "10G"
  }

  network {
    model  = "virtio"
    bridge = var.bridge
  }
}

output "addresses" {
  value = netbox_available_ip_address.web[*].ip_address
}
