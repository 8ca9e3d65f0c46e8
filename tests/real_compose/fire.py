"""Fires a trigger with nats-py and what protoc makes of events.proto, and prints the run's outcome.

Usage: fire.py NATS_URL SECRETS_FOLDER STACK TRIGGER JSON
"""

import asyncio
import ssl
import sys
import uuid
from pathlib import Path

import nats
from underpin.v1.events_pb2 import StackEvent, TriggerReply, TriggerRequest

PATIENCE = 600


async def main(url, secrets, stack, trigger, json):
    user, password = Path(secrets, "nats-login").read_text().strip().split(":")
    tls = ssl.create_default_context(cafile=Path(secrets, "ca.pem"))
    client = await nats.connect(
        url, user=user, password=password, tls=tls, connect_timeout=PATIENCE
    )
    stack = stack.replace(".", "%2E")
    events = await client.subscribe(f"underpin.event.{stack}.*")

    subject = f"underpin.trigger.{stack}.{trigger}"
    request = TriggerRequest(id=str(uuid.uuid4()), json=json).SerializeToString()
    for _ in range(2):
        message = await client.request(subject, request, timeout=PATIENCE)
        reply = TriggerReply.FromString(message.data)
        print(TriggerReply.Outcome.Name(reply.outcome), reply.reason)
        if reply.outcome == TriggerReply.REFUSED:
            sys.exit(1)

    while True:
        event = StackEvent.FromString((await events.next_msg(PATIENCE)).data)
        # An earlier run from the command line has no stored plan, and may be announced only now.
        if event.plan and (event.kind != StackEvent.PLANNED or event.changes == 0):
            break
    print(StackEvent.Kind.Name(event.kind), event.changes)
    await client.close()


asyncio.run(main(*sys.argv[1:]))
