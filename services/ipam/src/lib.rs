//! Allocates addresses and prefixes from NetBox.
