"""Validates a JSON list of request bodies against a schema, and prints the roots it checked."""

import json
import sys

from lxml import etree

# The schema is that of API 30, and has no requests for independent disks.
NEWER = [
    "IpType", "SecondaryIpAddress", "SecondaryIpType", "SecondaryIpAddressAllocationMode",
    "ComputePolicy", "Firmware", "IopsAllocation", "SubnetPrefixLength", "BootRetryEnabled",
    "BootRetryDelay", "EfiSecureBootEnabled",
]
UNCOVERED = {"Disk", "DiskCreateParams", "DiskAttachOrDetachParams"}

schema = etree.XMLSchema(etree.parse(sys.argv[1]))
checked = set()
with open(sys.argv[2], encoding="utf-8") as bodies:
    for body in json.load(bodies):
        root = etree.fromstring(body.encode())
        name = etree.QName(root).localname
        if name not in UNCOVERED:
            etree.strip_elements(root, *("{*}" + element for element in NEWER))
            schema.assertValid(root)
            checked.add(name)
print(*sorted(checked))
