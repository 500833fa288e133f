"""The messages between a server's thread and its worker. PythonWorker.java is the other side."""

import json
import mmap
import os
import socket
import struct
from typing import NamedTuple

HOLD, WORK = b"H", b"W"  # The first byte of a connection to the host says what it is for.
DONE, FAILED, DIED = "DONE", "FAILED", "DIED"

_LENGTH = struct.Struct("<i")
_MAX_TEXT_BYTES = 200_000


class Item(NamedTuple):
    seed: int
    shape: list[int]
    input_at: int


class Request(NamedTuple):
    call: int
    first_group: int
    end_group: int | None  # If it is given, the results are to be saved after that many groups.
    dtype: str  # That of the input, or "text", "bytes" or "saved".
    wanted: str
    layout: str  # A line for each result. It is empty in the request that asks for it.
    output_at: int
    output_bytes: int
    items: list[Item]


def send(connection: socket.socket, kind: str, text: str, flags: int = 0) -> None:
    body = f"{kind}\n".encode() + text.encode(errors="backslashreplace")[:_MAX_TEXT_BYTES]
    connection.sendall(_LENGTH.pack(len(body)) + body, flags | socket.MSG_NOSIGNAL)


class RequestReader:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self.memory = memoryview(b"")

    def read(self) -> Request:
        """Raise EOFError once the server has gone."""
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        *head, items = json.loads(self._read(length))
        return Request._make([*head, [Item(*each) for each in items]])

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            part, descriptors, _, _ = socket.recv_fds(self._connection, count - len(data), 1)
            for descriptor in descriptors:
                self.memory = memoryview(mmap.mmap(descriptor, 0))
                os.close(descriptor)
            if not part:
                raise EOFError
            data += part
        return data
