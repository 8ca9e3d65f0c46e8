//! Manages the resources that exist only in state.
