//! The function library of the Terraform language.
