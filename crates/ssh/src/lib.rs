//! Runs commands and writes files over SSH.
