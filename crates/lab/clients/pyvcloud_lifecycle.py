"""Composes, powers and deletes a vApp with pyvcloud, and prints what it saw as JSON."""

import json
import os

from pyvcloud.vcd.client import BasicLoginCredentials, Client
from pyvcloud.vcd.org import Org
from pyvcloud.vcd.vapp import VApp
from pyvcloud.vcd.vdc import VDC

client = Client(os.environ["VCD_URL"].removesuffix("/api"), verify_ssl_certs=False)
client.set_credentials(
    BasicLoginCredentials(os.environ["VCD_USER"], os.environ["VCD_ORG"], os.environ["VCD_PASSWORD"])
)
org = Org(client, resource=client.get_org())
vdc = VDC(client, resource=org.get_vdc(os.environ["VCD_VDC"]))
template = client.get_resource(org.get_catalog_item("images", "ubuntu").Entity.get("href"))

created = vdc.create_vapp("pool", network="routed")
vapp = VApp(client, href=created.get("href"))


def finish(task):
    client.get_task_monitor().wait_for_success(task, poll_frequency=0.02)
    vapp.reload()


finish(created.Tasks.Task[0])
source = {"vapp": template, "source_vm_name": "ubuntu", "network": "routed", "ip_allocation_mode": "pool"}
specs = [{**source, "target_vm_name": name, "hostname": name} for name in ("a", "b", "c")]
finish(vapp.add_vms(specs, deploy=False, power_on=False))
finish(vapp.delete_vms(["c"]))
finish(vapp.set_multiple_metadata({"role": "worker"}))
finish(vapp.update_product_section("zone", value="west"))
finish(vapp.power_on())
seen = {
    "status": vapp.get_power_state(),
    "addresses": {vm.get("name"): str(vm.NetworkConnectionSection.NetworkConnection.IpAddress) for vm in vapp.get_all_vms()},
    "role": str(vapp.get_metadata().MetadataEntry.TypedValue.Value),
}
finish(vapp.undeploy())
vdc.reload()
client.get_task_monitor().wait_for_success(vdc.delete_vapp("pool"), poll_frequency=0.02)
client.logout()
print(json.dumps(seen))
