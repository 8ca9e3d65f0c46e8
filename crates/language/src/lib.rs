//! Parses and evaluates Terraform configurations.
