resource "netbox_available_ip_address" "web" {
  count = var.web_servers

  prefix_id   = data.netbox_prefix.fleet.id
  description = "web-${count.index}"
}

resource "proxmox_vm_qemu" "web" {
  count = var.web_servers

  name        = "web-${count.index}"
  target_node = "pve1"
  clone       = "debian-cloud"
  memory      = var.memory

  os_type   = "cloud-init"
  ipconfig0 = "ip=${netbox_available_ip_address.web[count.index].ip_address},gw=${cidrhost(var.prefix, 1)}"

  disk {
    type    = "scsi"
    storage = "local-lvm"
    size    = "10G"
  }

  network {
    model  = "virtio"
    bridge = "vmbr0"
  }
}
