"""JSON over HTTP/1.1 on loopback. With httpx, the drivers would cost more than what they drive."""

import asyncio
from collections import defaultdict
from typing import NamedTuple

import orjson

BROKEN = (OSError, asyncio.IncompleteReadError)

_idle = defaultdict(list)


class Message(NamedTuple):
    target: str  # A request's path, or a reply's status.
    headers: dict
    body: object


async def read(reader):
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    return Message(first.split()[1], headers, orjson.loads(body) if body else None)


def write(writer, first, headers, body):
    if writer.is_closing():
        raise ConnectionResetError
    data = orjson.dumps(body)
    headers = {"Content-Type": "application/json", "Content-Length": len(data), **headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    writer.write(f"{first}\r\n{head}\r\n".encode() + data)


async def post(port, path, body, headers=None):
    """The status and the body. Sends once, and raises one of `BROKEN` if no reply comes."""
    reader, writer = await _connection(port)
    try:
        write(writer, f"POST {path} HTTP/1.1", {"Host": "127.0.0.1", **(headers or {})}, body)
        reply = await read(reader)
    except BaseException:
        writer.close()
        raise
    _idle[port].append((reader, writer))
    return int(reply.target), reply.body


async def _connection(port):
    while _idle[port]:
        reader, writer = _idle[port].pop()
        if not reader.at_eof() and not writer.is_closing():
            return reader, writer
        writer.close()
    return await asyncio.open_connection("127.0.0.1", port)
