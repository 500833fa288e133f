import pytest

import batchbus
from batchbus import _wire
from processes import ROOT

LINES = (ROOT / "batchbus-core/src/test/resources/golden-frames.txt").read_text().splitlines()
GOLDEN = {
    name: bytes.fromhex(digits)
    for name, digits in (line.split(" ", 1) for line in LINES if not line.startswith("#"))
}


def test_requests_have_their_golden_bytes():
    assert _wire.hello() == GOLDEN["hello"]
    assert _wire.attach(64, True, "python") == GOLDEN["attach"]
    assert _wire.begin(7) == GOLDEN["begin"]
    assert _wire.progress(3, [5, 258]) == GOLDEN["progress"]
    assert _wire.end(True) == GOLDEN["end"]
    assert _wire.detach() == GOLDEN["detach"]


def test_golden_replies_are_understood_when_they_arrive_a_byte_at_a_time():
    received, replies = bytearray(), []
    for name in ("closed", "welcome", "offer", "skipped", "heartbeat"):
        for byte in GOLDEN[name]:
            received.append(byte)
            if reply := _wire.take_reply(received):
                replies.append(reply)
    fields = (("image", "float16", (3, 224)), ("label", "int64", ()))
    assert replies[:4] == [
        (True, "nö"),
        (2**32, 2, 16, 64, fields),
        (7, 5, 15, 2**32, True),
        (2, "a.jpg"),
    ]
    assert isinstance(replies[4], _wire.Heartbeat)


@pytest.mark.parametrize("frame", ["ffffffff", "00000000", "01000000 7f", "02000000 42 00"])
def test_a_garbled_frame_is_an_error(frame):
    with pytest.raises(batchbus.StreamFailed):
        _wire.take_reply(bytearray.fromhex(frame))
