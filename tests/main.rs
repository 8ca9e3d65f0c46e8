//! Tests of the real binary, judged by what the target systems hold afterwards.

mod backups;
mod campaigns;
mod commands;
mod doctor;
mod guards;
mod inventory;
mod mixed_fleet;
mod nested_prefixes;
mod outside_changes;
mod pools;
mod races;
mod real_chaos;
mod real_compose;
mod real_failover;
mod real_limits;
mod real_nats_users;
mod real_node_pool;
mod real_schema;
mod real_supernodes;
mod real_trust;
mod runs;
mod stacks;
mod support;
mod telemetry;
mod vcd_campaigns;
