"""Promise 7: only the owner can attach, and nothing listens on the network."""

import mmap
import os
import random
import socket
import stat
import struct
from pathlib import Path

import pytest

from batchbus._client.selection import Selection
from batchbus._protocol import requests
from processes import ALL, ClientError, cli, eventually

NOBODY = 65534
HELLO = bytes.fromhex("09000000 01 42425553 03000000")
SLICING = requests.Slicing(0, 0, False)
ATTACH = requests.attach(
    requests.Attach(1, False, requests.Group("", 0, 1), SLICING, 0, requests.Mixing(), 0)
)
as_root = pytest.mark.skipif(
    os.geteuid() != 0 or Path("/proc/self/uid_map").read_text().split()[2:] == ["1"],
    reason="only root can act as another user, and not in a namespace with one user",
)


@pytest.fixture
def call(sockets):
    """Connects to the test's own stream without a client."""

    def connect(data, as_user=None):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(20)
        folder = os.open(sockets, os.O_RDONLY)
        owner = os.geteuid()
        os.seteuid(owner if as_user is None else as_user)
        try:
            connection.connect(f"/proc/self/fd/{folder}/s.sock")
        finally:
            os.seteuid(owner)
            os.close(folder)
        if data:  # Sending nothing fails too, if the server has hung up already.
            connection.sendall(data)
        return connection

    return connect


def last_words(connection):
    with connection:
        return connection.recv(4096)


def test_the_socket_folder_is_private_and_an_open_one_is_refused(stream, client, sockets):
    stream()
    assert stat.S_IMODE(sockets.stat().st_mode) == 0o700
    sockets.chmod(0o755)
    with pytest.raises(ClientError, match=r"is open to other users\. Run chmod 700"):
        client().open("s", 8)


@as_root
def test_another_users_socket_folder_is_refused(client, sockets):
    sockets.mkdir(0o700)
    os.chown(sockets, NOBODY, NOBODY)
    with pytest.raises(ClientError, match="belongs to another user"):
        client().open("s", 8)
    assert "belongs to another user" in cli("ls").stderr


@as_root
def test_another_user_who_reaches_the_socket_gets_no_memory(stream, sockets, call):
    stream()
    sockets.chmod(0o777)
    (sockets / "s.sock").chmod(0o777)
    with call(b"", as_user=NOBODY) as connection:
        answer, descriptors, _, _ = socket.recv_fds(connection, 4096, 1)
    assert b"belongs to another user" in answer
    assert descriptors == []


def test_neither_side_has_any_socket_but_unix_ones(stream, client):
    server, reader = stream(), client().open("s", 8)
    reader.epoch(1)
    unix = {line.split()[6] for line in Path("/proc/net/unix").read_text().splitlines()}
    for process in (server, reader):
        inodes = {link[8:-1] for link in process.descriptors() if link.startswith("socket:[")}
        assert inodes
        assert inodes <= unix


def test_a_consumer_can_neither_write_nor_resize_the_shared_memory(stream, call):
    stream()
    with call(HELLO + ATTACH) as connection:
        _, (descriptor,), _, _ = socket.recv_fds(connection, 4096, 1)
    with open(descriptor, "rb"):
        with pytest.raises(PermissionError):
            mmap.mmap(descriptor, 4096, mmap.MAP_SHARED, mmap.PROT_WRITE)
        # Not even root, who can open it again for writing.
        with pytest.raises(PermissionError):
            os.truncate(f"/proc/self/fd/{descriptor}", 0)


def test_a_client_that_breaks_the_protocol_is_dropped_and_nobody_else_notices(
    stream, client_in, call
):
    server, reader = stream(), client_in("python").open("s", 8)
    start = reader.epoch(3)
    assert b"speaks protocol 99" in last_words(call(HELLO[:-4] + struct.pack("<I", 99)))
    assert b"did not say hello" in last_words(call(ATTACH))
    assert b"is outside 1 to" in last_words(call(b"GET / HTTP/1.1\r\n\r\n"))
    release = requests.progress(0, 0, False, [0])
    assert b"has not attached" in last_words(call(HELLO + release))
    generator = random.Random(1)
    assert b"is outside 1 to" in last_words(call(HELLO + ATTACH + struct.pack("<I", 2**20 + 1)))
    frames = [
        ATTACH,
        requests.begin(1, 0, False, False),
        release,
        requests.with_payload(b"\xff" * 26, requests.begin(1, 0, True, True)),
        requests.with_payload(Selection(bitmap=b"\x0f").encode(), requests.select()),
        requests.with_payload(Selection(weights=b"?" * 4 * 203).encode(), requests.select()),
        requests.look(0),
        requests.pick([0, 9], 3, "UNIFORM", 1),
        requests.end(True),
    ]
    frames += [requests.produce(True), requests.filled(1, True), requests.quit_stream(True, "no")]
    for _ in range(1000):
        data = bytearray(b"".join(generator.choices(frames, k=3)))
        data[generator.randrange(len(data))] = generator.choice([0, 1, 2, 3, 4, 5, 127, 255])
        call(HELLO + generator.choice([b"", ATTACH]) + data + generator.randbytes(3)).close()
    assert server.is_whole_epoch(start + reader.ask("take", ALL))


def test_a_dropped_client_keeps_the_blocks_that_it_may_be_reading(stream, client_in, call):
    server = stream("--stall-timeout", "1h", "--threads", 2)
    with call(HELLO + ATTACH + requests.begin(1, 0, False, False)) as connection:
        _, (descriptor,), _, _ = socket.recv_fds(connection, 4096, 1)
        eventually(lambda: server.status()["prepared"] == 32)
        with open(descriptor, "rb") as pool:
            offered = os.pread(pool.fileno(), 32 * 3 * 152**2, 0)
            connection.sendall(b"nonsense")
            assert server.is_whole_epoch(client_in("python").open("s", 8).epoch())
            assert os.pread(pool.fileno(), len(offered), 0) == offered
