variable "web_servers" {
  description = "How many VMs to run on Proxmox VE."
  type        = number
  default     = 2
}

variable "workers" {
  description = "How many VMs to run on Cloud Director."
  type        = number
  default     = 2
}

variable "memory" {
  description = "Memory of each VM, in MiB."
  type        = number
  default     = 1024
}

variable "prefix" {
  description = "The NetBox prefix of the network that both sides share. Its first address is the gateway."
  type        = string
  default     = "192.0.2.0/24"
}
