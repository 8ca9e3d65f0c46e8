//! The order of elements, which the server validates before it looks at their meaning.

use super::error::{Error, Result};
use super::xml::Element;

/// An element's children, in order: `?` is optional, `*` repeatable, and `Section` is any section.
fn content_model(name: &str) -> Option<&'static str> {
    Some(match name {
        "ComposeVAppParams" => {
            "Description? VAppParent? InstantiationParams? SourcedItem* CreateItem* AllEULAsAccepted?"
        }
        "RecomposeVAppParams" => {
            "Description? VAppParent? InstantiationParams? SourcedItem* CreateItem* \
             AllEULAsAccepted? DeleteItem* ReconfigureItem*"
        }
        "InstantiateVAppTemplateParams" => {
            "Description? VAppParent? InstantiationParams? Source IsSourceDelete? \
             SourcedVmInstantiationParams* SourcedItem* AllEULAsAccepted?"
        }
        "SourcedItem" => {
            "Source VmGeneralParams? VAppScopedLocalId? InstantiationParams? NetworkAssignment* \
             StorageProfile? VdcComputePolicy? ComputePolicy? LocalityParams? VmCapabilities?"
        }
        "VmGeneralParams" => "Name? Description? NeedsCustomization? RegenerateBiosUuid?",
        "InstantiationParams" | "VmTemplateInstantiationParams" => "Section*",
        "InstantiateVmTemplateParams" => {
            "Description? SourcedVmTemplateItem? AllEULAsAccepted? ComputePolicy?"
        }
        "SourcedVmTemplateItem" => {
            "Source VmGeneralParams? VmTemplateInstantiationParams? StorageProfile? \
             LocalityParams? VmCapabilities?"
        }
        "CreateVmParams" => "Description? CreateVm Media?",
        "Vm" | "ReconfigureItem" | "CreateItem" | "CreateVm" => {
            "Link* Description? Tasks? Files? VAppParent? Section* DateCreated? \
             VAppScopedLocalId? VmCapabilities? StorageProfile? \
             VdcComputePolicy? ComputePolicy? BootOptions? Media?"
        }
        "ComputePolicy" => {
            "Link* VmPlacementPolicy? VmPlacementPolicyFinal? VmSizingPolicy? VmSizingPolicyFinal?"
        }
        "BootOptions" => {
            "Link* BootDelay? EnterBIOSSetup? BootRetryEnabled? BootRetryDelay? \
             EfiSecureBootEnabled? NetworkBootProtocol?"
        }
        "NetworkConfigSection" => "ovf:Info Link* NetworkConfig*",
        "NetworkConfig" => "Link* Description? Configuration IsDeployed?",
        "Configuration" => {
            "BackwardCompatibilityMode? IpScopes? ParentNetwork? FenceMode \
             RetainNetInfoAcrossDeployments? Features? SyslogServerSettings? RouterInfo? \
             AdvancedNetworkingEnabled? SubInterface? DistributedInterface? GuestVlanAllowed?"
        }
        "IpScope" => {
            "IsInherited Gateway? Netmask? SubnetPrefixLength? Dns1? Dns2? DnsSuffix? IsEnabled? \
             IpRanges? AllocatedIpAddresses? SubAllocations?"
        }
        "IpRange" => "StartAddress EndAddress",
        "NetworkConnectionSection" => {
            "ovf:Info PrimaryNetworkConnectionIndex? NetworkConnection* Link*"
        }
        "NetworkConnection" => {
            "NetworkConnectionIndex IpAddress? IpType? SecondaryIpAddress? SecondaryIpType? \
             ExternalIpAddress? IsConnected MACAddress? IpAddressAllocationMode \
             SecondaryIpAddressAllocationMode? NetworkAdapterType?"
        }
        "GuestCustomizationSection" => {
            "ovf:Info Enabled? ChangeSid? VirtualMachineId? JoinDomainEnabled? UseOrgSettings? \
             DomainName? DomainUserName? DomainUserPassword? MachineObjectOU? \
             AdminPasswordEnabled? AdminPasswordAuto? AdminPassword? AdminAutoLogonEnabled? \
             AdminAutoLogonCount? ResetPasswordRequired? CustomizationScript? ComputerName? Link*"
        }
        "LeaseSettingsSection" => {
            "ovf:Info Link* DeploymentLeaseInSeconds? StorageLeaseInSeconds? \
             DeploymentLeaseExpiration? StorageLeaseExpiration?"
        }
        "VmSpecSection" => {
            "ovf:Info OsType? Firmware? NumCpus? NumCoresPerSocket? CpuResourceMhz? \
             MemoryResourceMb? MediaSection? DiskSection? HardwareVersion VmToolsVersion? \
             ToolsGuestOsId? VirtualCpuType? TimeSyncWithHost?"
        }
        "MemoryResourceMb" | "CpuResourceMhz" => {
            "Configured Reservation? Limit? SharesLevel? Shares?"
        }
        "DiskSection" => "DiskSettings*",
        "DiskSettings" => {
            "DiskId? SizeMb UnitNumber BusNumber AdapterType ThinProvisioned Disk? \
             StorageProfile? overrideVmDefault? iops? IopsAllocation? VirtualQuantityUnit? \
             VirtualQuantity?"
        }
        "VmCapabilities" => "Link* MemoryHotAddEnabled? CpuHotAddEnabled?",
        "Metadata" => "Link* MetadataEntry*",
        "MetadataEntry" => "Link* Domain? Key TypedValue",
        "MetadataValue" => "Link* Domain? TypedValue",
        "TypedValue" => "Value",
        "ProductSectionList" => "Link* ovf:ProductSection*",
        "ovf:ProductSection" => {
            "ovf:Info ovf:Product? ovf:Vendor? ovf:Version? ovf:FullVersion? ovf:ProductUrl? \
             ovf:VendorUrl? ovf:AppUrl? ovf:Icon* ovf:Category* ovf:Property*"
        }
        "ovf:Property" => "ovf:Label? ovf:Description? ovf:Value*",
        "ovf:VirtualHardwareSection" => "ovf:Info ovf:System? ovf:Item* Link*",
        "UndeployVAppParams" => "UndeployPowerAction?",
        "DiskCreateParams" => "Disk Locality?",
        "Disk" => "Link* Description? Tasks? Files? StorageProfile? Owner?",
        "DiskAttachOrDetachParams" => "Disk BusNumber? UnitNumber?",
        _ => return None,
    })
}

/// The children that an element may have, in order.
pub(super) fn child_names(name: &str) -> impl Iterator<Item = &'static str> {
    let model = content_model(name).unwrap_or_default();
    model
        .split(' ')
        .map(|term| term.trim_end_matches(['?', '*']))
}

pub(super) fn validate(element: &Element) -> Result<()> {
    if element.name.ends_with("Params") && element.attribute("operationKey").is_some() {
        return Err(Error::bad_request(format!(
            "cvc-complex-type.3.2.2: Attribute 'operationKey' is not allowed to appear in element '{}'.",
            element.name
        )));
    }
    if let Some(model) = content_model(&element.name) {
        check_order(element, model)?;
    }
    element.children.iter().try_for_each(validate)
}

fn check_order(element: &Element, model: &str) -> Result<()> {
    let names = element.children.iter().map(|child| child.name.as_str());
    let mut names = names
        .skip_while(|name| *name == "VCloudExtension")
        .peekable();
    for term in model.split(' ') {
        let wanted = term.trim_end_matches(['?', '*']);
        let fits = |name: &&str| match wanted {
            "Section" => name.ends_with("Section") && !name.starts_with('{'),
            _ => *name == wanted,
        };
        let is_present = names.next_if(fits).is_some();
        while term.ends_with('*') && names.next_if(fits).is_some() {}
        if !is_present && term == wanted {
            return Err(names.next().map_or_else(
                || {
                    Error::bad_request(format!(
                        "cvc-complex-type.2.4.b: The content of element '{}' is not complete. \
                         '{wanted}' is expected.",
                        element.name
                    ))
                },
                misplaced,
            ));
        }
    }
    names.next().map_or(Ok(()), |name| Err(misplaced(name)))
}

fn misplaced(name: &str) -> Error {
    Error::bad_request(format!(
        "cvc-complex-type.2.4.a: Invalid content was found starting with element '{name}'."
    ))
}
