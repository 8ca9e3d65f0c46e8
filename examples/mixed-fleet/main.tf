# Web servers on Proxmox VE and workers on Cloud Director, with addresses from one NetBox prefix.
# The providers take their endpoints and credentials from the environment.

terraform {
  required_providers {
    netbox  = { source = "e-breuninger/netbox" }
    proxmox = { source = "Telmate/proxmox", version = "~> 2.9" }
    vcd     = { source = "vmware/vcd", version = "~> 3.14" }
  }
}

data "netbox_prefix" "fleet" {
  prefix = var.prefix
}

output "addresses" {
  value = {
    for address in concat(netbox_available_ip_address.web, netbox_available_ip_address.worker) :
    address.description => address.ip_address
  }
}
