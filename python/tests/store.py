"""A web server on loopback that serves a folder, and misbehaves on request."""

import collections
import contextlib
import re
import threading
import time
import urllib.parse

import loopback


class Store(loopback.Server):
    """Each request takes the next of its file's faults.

    That is a status, one with a redirect or with headers, "cut", "stall", "drip" or "drip headers".
    """

    def __init__(self, folder, host="127.0.0.1", port=0):
        self.folder = folder
        self.faults = collections.defaultdict(list)
        self.requests = []  # The name, first byte and length of each.
        self.delay_s, self.has_ranges = 0, True
        self.active, self.most_active = [], 0  # The hosts that are waiting for an answer.
        self.lock, self.ended = threading.Lock(), threading.Event()
        super().__init__(_Handler, host, port)

    def clean_up(self):
        self.ended.set()
        super().clean_up()


class _Handler(loopback.Handler):
    def respond(self):
        store, name = self.server, urllib.parse.unquote(self.path.partition("?")[0][1:])
        with store.lock:
            store.active.append(self.client_address[0])
            store.most_active = max(store.most_active, len(store.active))
            fault = store.faults[name].pop(0) if store.faults[name] else None
        time.sleep(store.delay_s)
        with store.lock:
            store.active.remove(self.client_address[0])
        if callable(fault):
            fault = fault()
        if isinstance(fault, tuple):
            headers = fault[1] if isinstance(fault[1], dict) else {"Location": fault[1]}
            self.answer(fault[0], headers, b"")
        elif fault in ("drip", "drip headers"):
            self._drip(name, fault)
        elif isinstance(fault, int) or not (store.folder / name).is_file():
            self.answer(fault if isinstance(fault, int) else 404, {}, b"")
        else:
            self._send(name, fault)

    def _send(self, name, fault):
        store = self.server
        path = store.folder / name
        data, headers, start = path.read_bytes(), {"ETag": f'"{path.stat().st_mtime_ns}"'}, 0
        if store.has_ranges and (
            asked := re.match(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        ):
            start, end = int(asked[1]), min(int(asked[2] or len(data)) + 1, len(data))
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
            data = data[start:end]
        self.start(206 if len(headers) > 1 else 200, headers | {"Content-Length": len(data)})
        if self.command == "GET":
            store.requests.append((name, start, len(data)))
            with contextlib.suppress(OSError):
                self.wfile.write(data[: len(data) // 2] if fault else data)
        if fault == "stall":
            store.ended.wait(60)
        self.close_connection |= bool(fault)

    def _drip(self, name, fault):
        path = self.server.folder / name
        head = f'HTTP/1.1 200 OK\r\nETag: "{path.stat().st_mtime_ns}"\r\n'.encode()
        head += b"Content-Length: %d\r\n" % path.stat().st_size
        self.wfile.write(head + (b"\r\n" if fault == "drip" else b"Server: "))
        for byte in path.read_bytes() if fault == "drip" else b"x" * 10_000:
            self.wfile.write(bytes([byte]))
            if self.server.ended.wait(0.1):
                break
        self.close_connection = True
