//! Tests of the real binary, judged by what the target systems hold afterwards.

mod campaigns;
mod commands;
mod guards;
mod inventory;
mod mixed_fleet;
mod nested_prefixes;
mod outside_changes;
mod pools;
mod races;
mod real_node_pool;
mod real_schema;
mod real_supernodes;
mod runs;
mod support;
mod vcd_campaigns;
