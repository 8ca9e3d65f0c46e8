//! Tests of the real binary, judged by what the target systems hold afterwards.

mod campaigns;
mod commands;
mod guards;
mod nested_prefixes;
mod outside_changes;
mod real_schema;
mod real_supernodes;
mod runs;
mod support;
