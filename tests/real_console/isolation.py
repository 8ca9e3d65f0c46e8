"""Gives the browser a network of its own, in which only the console exists.

It can then reach nothing else. Nor does it see other tests' containers come and go: Chromium
aborts its requests whenever an address of the machine changes.
"""

import asyncio
import contextlib
import ctypes
import fcntl
import queue
import socket
import struct
import threading

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def isolate(host, port):
    """Moves this thread and its later children. The relay's thread stays in the machine's network."""
    listeners = queue.Queue()
    threading.Thread(target=lambda: asyncio.run(relay(listeners.get())), daemon=True).start()
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    listeners.put(socket.create_server((host, port)))


async def relay(listener):
    async def connect(from_browser, to_browser):
        with contextlib.closing(to_browser), contextlib.suppress(OSError):
            from_console, to_console = await asyncio.open_connection(*listener.getsockname())
            await asyncio.gather(copy(from_browser, to_console), copy(from_console, to_browser))

    server = await asyncio.start_server(connect, sock=listener)
    await server.serve_forever()


async def copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
