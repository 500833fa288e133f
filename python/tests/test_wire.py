import pytest

import batchbus
from batchbus._protocol import replies, reply_decoding, requests
from processes import ROOT

LINES = (ROOT / "batchbus-core/src/test/resources/golden-frames.txt").read_text().splitlines()
GOLDEN = {
    name: bytes.fromhex(digits)
    for name, digits in (line.split(" ", 1) for line in LINES if not line.startswith("#"))
}


def test_requests_have_their_golden_bytes():
    assert requests.hello() == GOLDEN["hello"]
    slicing = requests.Slicing(4, 2**64 - 2, True)
    mixing = requests.Mixing([0.5], 9)
    request = requests.Attach(64, True, requests.Group("job", 1, 2), slicing, 500, mixing, 3)
    assert requests.with_payload(bytes([5, 1]), b"") == GOLDEN["part"]
    assert requests.attach(request) == GOLDEN["attach"]
    assert requests.begin(7, 9, True, False) == GOLDEN["begin"]
    assert requests.select() == GOLDEN["select"]
    assert requests.measure(mixing) == GOLDEN["measure"]
    assert requests.look(258) == GOLDEN["look"]
    assert requests.pick([5, 258], 9, "UNIFORM", 7) == GOLDEN["pick"]
    assert requests.progress(3, 9, True, [5, 258]) == GOLDEN["progress"]
    assert requests.end(True) == GOLDEN["end"]
    assert requests.describe() == GOLDEN["describe"]
    assert requests.compare(b"{}", False) == GOLDEN["compare"]
    assert requests.list_labels(3, 258) == GOLDEN["list-labels"]
    assert requests.detach() == GOLDEN["detach"]
    assert requests.produce(True) == GOLDEN["produce"]
    assert requests.grow(2**32) == GOLDEN["grow"]
    assert requests.filled(15, False) == GOLDEN["filled"]
    assert requests.import_gpu("GPU", True) == GOLDEN["import"]
    assert requests.fetch(7, True, [(2, 65536, 258)], [5]) == GOLDEN["fetch"]
    assert requests.pulse("no") == GOLDEN["pulse"]
    assert requests.seed(7, "no") == GOLDEN["seed"]
    assert requests.want(7, [5]) == GOLDEN["want"]
    assert requests.retire() == GOLDEN["retire"]
    assert requests.crashed("no") == GOLDEN["crashed"]
    assert requests.output("STDOUT", "no") == GOLDEN["output"]
    assert requests.quit_stream(True, "nö") == GOLDEN["quit"]


def test_golden_replies_are_understood_when_they_arrive_a_byte_at_a_time():
    received, decoded = bytearray(), []
    for name in (
        "closed",
        "welcome",
        "offer",
        "skipped",
        "fell-behind",
        "fill",
        "grown",
        "sized",
        "part",
        "measured",
        "looked",
        "picked",
        "imported",
        "fetched",
        "warning",
        "output",
        "heartbeat",
    ):
        for byte in GOLDEN[name]:
            received.append(byte)
            if reply := reply_decoding.take_reply(received):
                decoded.append(reply)
    plain = replies.Form.TENSOR
    fields = (("image", "float16", (3, 224), plain, 0), ("label", "int64", (), plain, 0))
    roles, shard = [replies.Role.INPUT, replies.Role.LABEL], (4, 2, 8, 200, True)
    info = (7, 9, 5, roles, 10, [0.5], [0.25], replies.Device.UPLOADED, shard, ["a"])
    epochs = (False, True, True, 2**32, None, 1, True, "id")
    assert decoded[:-1] == [
        (True, "nö"),
        (epochs, 2, 2**21, 16, 64, fields, info, {"seed": "7"}),
        (7, 5, 65536, 15, 9, 2**32, True, (1,), (5, 258), (1,)),
        (2, "a.jpg"),
        (7, "nö"),
        (3, [5, 258], 2, 65536, 4096),
        (65536,),
        (7, (200, 400, 1, 500), 50),
        (b"\5\1",),
        ((200, 400, 1, 500), "no"),
        (300, 5, 258),
        ("no",),
        (True, False, "no"),
        (7, [(b"\5", 4096, b"\1\2")], [(2, 65536, 258)], "no"),
        ("no",),
        ("STDOUT", "no"),
    ]
    assert isinstance(decoded[-1], replies.Heartbeat)


def test_the_golden_answers_to_inquiries_are_understood():
    assert reply_decoding.take_reply(bytearray(GOLDEN["compared"])) == ([("n", "1", "2")], "s")
    labels, sets = (
        reply_decoding.take_reply(bytearray(GOLDEN[n])) for n in ("labels", "label-sets")
    )
    assert labels == ("id", ["n"], b"\5\0\0\0", False)
    assert sets == ("id", ["n"], bytes(4), True)


def test_the_golden_status_is_understood():
    figures = reply_decoding.take_reply(bytearray(GOLDEN["status"])).figures
    assert (figures["samples"], figures["f"], figures["bottleneck"]) == (200, 0.5, "no")
    assert figures["consumers"][0]["samples_this_epoch"] == 128


@pytest.mark.parametrize("frame", ["ffffffff", "00000000", "01000000 7f", "02000000 42 00"])
def test_a_garbled_frame_is_an_error(frame):
    with pytest.raises(batchbus.StreamFailed):
        reply_decoding.take_reply(bytearray.fromhex(frame))
