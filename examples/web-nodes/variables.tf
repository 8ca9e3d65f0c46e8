variable "servers" {
  description = "How many web servers to run."
  type        = number
  default     = 2
}

variable "memory" {
  description = "Memory of each server, in MiB."
  type        = number
  default     = 1024
}

variable "node" {
  description = "The Proxmox node to run them on."
  type        = string
  default     = "pve1"
}

variable "template" {
  description = "A template with a cloud-init drive, and a disk of at most 10 GiB at scsi0."
  type        = string
  default     = "debian-cloud"
}

variable "storage" {
  description = "The storage for their disks."
  type        = string
  default     = "local-lvm"
}

variable "bridge" {
  description = "The bridge to connect them to."
  type        = string
  default     = "vmbr0"
}

variable "prefix" {
  description = "A prefix in NetBox. Its first address is the gateway."
  type        = string
  default     = "192.0.2.0/24"
}
