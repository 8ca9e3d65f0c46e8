data "vcd_catalog" "images" {
  name = "images"
}

data "vcd_catalog_vapp_template" "debian" {
  catalog_id = data.vcd_catalog.images.id
  name       = "debian-cloud"
}

resource "vcd_vapp" "workers" {
  name = "workers"
}

resource "vcd_vapp_org_network" "fleet" {
  vapp_name              = vcd_vapp.workers.name
  org_network_name       = "fleet"
  reboot_vapp_on_removal = true
}

resource "netbox_available_ip_address" "worker" {
  count = var.workers

  prefix_id   = data.netbox_prefix.fleet.id
  description = "worker-${count.index}"
}

resource "vcd_vapp_vm" "worker" {
  count = var.workers

  vapp_name        = vcd_vapp.workers.name
  name             = "worker-${count.index}"
  computer_name    = "worker-${count.index}"
  vapp_template_id = data.vcd_catalog_vapp_template.debian.id
  memory           = var.memory

  network {
    type               = "org"
    name               = vcd_vapp_org_network.fleet.org_network_name
    ip_allocation_mode = "MANUAL"
    ip                 = split("/", netbox_available_ip_address.worker[count.index].ip_address)[0]
  }

  # Guest customization is what gives the guest its address.
  customization {
    enabled = true
  }
}
