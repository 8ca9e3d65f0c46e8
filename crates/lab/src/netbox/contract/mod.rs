//! One set of claims about NetBox, checked against the lab and against a real server.
//!
//! Each case works in a VRF and under a name of its own, and what it creates is deleted afterwards.

mod access;
mod allocation;
mod client;
mod custom;
mod inventory;
mod objects;
mod queries;
mod ranges;

macro_rules! contract {
    ($($module:ident::{$($case:ident),* $(,)?})*) => {
        mod simulated {
            $($(
                #[tokio::test]
                async fn $case() {
                    super::client::against_lab(super::$module::$case).await;
                }
            )*)*
        }

        mod real_netbox {
            $($(
                #[tokio::test]
                #[ignore = "needs UNDERPIN_TEST_NETBOX_URL and UNDERPIN_TEST_NETBOX_TOKEN"]
                async fn $case() {
                    super::client::against_real(super::$module::$case).await;
                }
            )*)*
        }
    };
}

contract! {
    access::{
        every_call_needs_a_token,
        unknown_paths_are_html,
        permissions_limit_a_token,
    }
    allocation::{
        addresses_come_lowest_first_and_are_reused,
        the_edges_of_a_prefix_depend_on_its_kind,
        address_lists_are_all_or_nothing,
        racing_clients_never_share_an_address,
        prefixes_are_carved_first_fit,
        prefixes_nest_down_to_one_host,
        prefix_lists_are_all_or_nothing,
    }
    custom::{
        custom_values_are_typed_merged_and_filtered,
    }
    inventory::{
        machines_are_unique_within_a_cluster,
        devices_host_machines,
        disks_add_up,
        interfaces_own_macs_and_vlans,
        primary_addresses_belong_to_their_machine,
        services_have_two_spellings,
    }
    ranges::{
        ranges_hand_out_both_ends,
        populated_ranges_are_taken,
    }
    objects::{
        objects_show_their_references,
        bad_input_is_reported_by_field,
        duplicates_depend_on_vrf_and_role,
        updates_keep_what_they_do_not_name,
        stale_etags_are_refused,
        bulk_writes_are_all_or_nothing,
        deletion_protects_clears_or_cascades,
    }
    queries::{
        address_filters_select,
        prefix_filters_select,
        filters_guard_single_deletes_only,
        lists_are_paged,
    }
}
