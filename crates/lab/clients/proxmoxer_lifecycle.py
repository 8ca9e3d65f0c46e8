"""Takes a VM through its life with proxmoxer, a client that knows nothing of the lab.

Run by the crate's tests, with the lab's environment. Prints what it saw as JSON.
"""

import json
import os
from urllib.parse import quote, urlsplit

from proxmoxer import ProxmoxAPI, ResourceException
from proxmoxer.tools import Tasks

url = urlsplit(os.environ["PM_API_URL"])
user, token_name = os.environ["PM_API_TOKEN_ID"].split("!")
common = {"port": url.port, "verify_ssl": False, "timeout": 300}
with_token = ProxmoxAPI(
    url.hostname, user=user, token_name=token_name, token_value=os.environ["PM_API_TOKEN_SECRET"], **common
)
with_ticket = ProxmoxAPI(url.hostname, user="root@pam", password=os.environ["ROOT_PASSWORD"], **common)


def finish(upid):
    status = Tasks.blocking_status(with_token, upid, timeout=300, polling_interval=0.01)
    assert status["exitstatus"] == "OK", status


vmid = with_token.cluster.nextid.get()
finish(with_token.nodes("a").qemu(9000).clone.post(newid=vmid, name="by-proxmoxer", target="b"))
vm = with_ticket.nodes("b").qemu(vmid)
vm.config.put(memory=2048, tags="web;db", sshkeys=quote(os.environ["SSH_KEY"], safe=""))
finish(vm.resize.put(disk="scsi0", size="8G"))
finish(vm.status.start.post())

seen = {"config": vm.config.get(), "status": vm.status.current.get()["status"]}
try:
    vm.delete()
except ResourceException as refusal:
    seen["refusal"] = str(refusal)

finish(vm.status.stop.post())
finish(vm.delete(purge=1))
print(json.dumps(seen))
