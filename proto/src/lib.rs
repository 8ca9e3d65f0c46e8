//! The messages that Underpin's services exchange and store.
