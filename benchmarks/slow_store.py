"""slow_store.py FOLDER SECONDS: serves a folder on loopback, late by that much. Prints its port."""

import asyncio
import contextlib
import re
import sys
from pathlib import Path

_RANGE = re.compile(rb"\r\nRange: bytes=(\d+)-(\d+)")


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
        while True:
            request = await reader.readuntil(b"\r\n\r\n")
            await asyncio.sleep(float(sys.argv[2]))
            path = Path(sys.argv[1] + request.split()[1].decode())
            if asked := _RANGE.search(request):
                await _send_range(writer, path, int(asked[1]), int(asked[2]))
            else:
                body = path.read_bytes()
                writer.write(_head("200 OK", len(body)) + body)
                await writer.drain()


async def _send_range(writer: asyncio.StreamWriter, path: Path, first: int, last: int) -> None:
    size = path.stat().st_size
    last = min(last, size - 1)
    count = last + 1 - first
    writer.write(_head("206 Partial Content", count, f"Content-Range: bytes {first}-{last}/{size}"))
    with path.open("rb") as file:
        await asyncio.get_running_loop().sendfile(writer.transport, file, first, count)


def _head(status: str, length: int, *headers: str) -> bytes:
    lines = f"HTTP/1.1 {status}", 'ETag: "1"', f"Content-Length: {length}", *headers
    return "\r\n".join([*lines, "", ""]).encode()


async def _main() -> None:
    server = await asyncio.start_server(_answer, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_main())
