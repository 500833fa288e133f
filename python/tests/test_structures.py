"""A producer's batch keeps its structure, and its rows can be cut to any size."""

import collections
import datetime
import itertools
import random

import numpy as np
import pytest
import torch

import batchbus

Pair = collections.namedtuple("Pair", "left right")
DTYPES = (
    "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64 "
    "complex64 complex128"
)


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, torch.Tensor | np.ndarray):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert got.tolist() == expected.tolist()
    elif isinstance(expected, dict):
        assert list(got) == list(expected)
        assert_same(list(got.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        for one, other in zip(got, expected, strict=True):
            assert_same(one, other)
    else:
        assert got == expected


def in_rows(count, size):
    return [list(range(start, min(count, start + size))) for start in range(0, count, size)]


def test_every_kind_of_value_arrives_as_it_was(produce):
    values = torch.arange(6).reshape(2, 3)
    batches = [
        {name: values.to(getattr(torch, name)) for name in DTYPES.split()},
        (Pair(values.T, [values[:, ::2], ()]), {7: None, None: {}}, torch.tensor(1.5)),
        ["größe\0\udcff", b"\0\xff", -(2**63), 2**80, 0.1, True, None, np.float16(2)],
        [torch.empty(0, 4), torch.full((300, 300), 2.0), torch.ones(1, 7)],
        values,
        "only a string",
        None,
    ]
    produce(batches)
    with batchbus.Consumer("s") as loader:
        assert len(loader) == len(batches)
        assert_same(list(loader), batches)


def test_tensors_follow_the_consumers_framework(produce):
    swapped = np.arange(3, dtype=">i4")
    produce([(swapped, torch.ones(3, requires_grad=True) * 2, torch.ones(3).bfloat16())])
    (tensors,) = batchbus.Consumer("s")
    assert_same(tensors[:2], (torch.arange(3, dtype=torch.int32), torch.full((3,), 2.0)))
    (arrays,) = batchbus.Consumer("s", framework="numpy")
    assert [array.tolist() for array in arrays] == [[0, 1, 2], [2, 2, 2], [1, 1, 1]]
    assert all(array.ctypes.data % 64 == 0 for array in arrays)


def looped():
    batch = []
    batch.append(batch)
    return batch


@pytest.mark.parametrize(
    ("batch", "words"),
    [
        ({"meta": [1, datetime.date.min]}, r"batch\['meta'\]\[1\]: it is a datetime.date"),
        (Pair(1, np.array(["a"])), r"batch\.right: it is an array of <U1"),
        ([torch.eye(2).to_sparse()], r"batch\[0\]: it is a sparse"),
        ({(1, 2): 3}, r"batch: it is a dict with the key \(1, 2\)"),
        (looped(), "nested over 32 deep"),
    ],
)
def test_what_cannot_be_shared_is_refused_by_its_path(produce, batch, words):
    producer = produce([batch])
    with pytest.raises(batchbus.StreamFailed, match=words):
        list(batchbus.Consumer("s"))
    with pytest.raises(batchbus.Error, match=words):
        producer.served.result(30)


def test_any_batch_size_over_any_producer_batch_sizes_loses_and_repeats_no_row(produce):
    chance = random.Random(1)
    cuts = [0, *sorted(chance.choices(range(200), k=30)), 200]
    pixels = torch.arange(200.0).reshape(-1, 1).repeat(1, 20_001)

    def batch(rows):
        return {"x": pixels[rows], "more": (torch.tensor(rows).long(), list(map(str, rows)), None)}

    produce([batch(list(range(*ends))) for ends in itertools.pairwise(cuts)])
    for size in (1, 3, 16, 64, 199, 1000):
        with batchbus.Consumer("s", size) as loader:
            assert len(loader) == len(in_rows(200, size))
            for got, rows in zip(loader, in_rows(200, size), strict=True):
                assert torch.equal(got["x"], pixels[rows])
                assert_same(got["more"], batch(rows)["more"])
    assert [len(b["x"]) for b in batchbus.Consumer("s", 64, drop_last=True)] == [64] * 3


def test_detection_targets_are_cut_by_row_even_where_a_batch_looks_like_fields(produce):
    def batch(rows):
        images = tuple(torch.full((3, 4 + row, 5), row) for row in rows)
        return images, tuple({"boxes": torch.ones(row % 3, 4), "id": row} for row in rows)

    produce([batch(rows) for rows in in_rows(13, 5)])
    assert_same(list(batchbus.Consumer("s", 2)), [batch(rows) for rows in in_rows(13, 2)])


def test_rows_of_unequal_shape_are_padded_at_the_end_or_refused(produce):
    produce([{"ids": torch.full((2, n), n), "labels": torch.full((2, n), n)} for n in (1, 2)])
    assert [batch["ids"].shape[1] for batch in batchbus.Consumer("s", 2)] == [1, 2]
    with pytest.raises(batchbus.Error, match=r"batch\['ids'\] has rows of shape .* pad_value"):
        list(batchbus.Consumer("s", 3))
    with pytest.raises(batchbus.Error, match=r"int64, which cannot hold the pad_value 0\.5"):
        list(batchbus.Consumer("s", 3, pad_value=0.5))
    first, _ = batchbus.Consumer("s", 3, pad_value={"ids": 0, "labels": -100})
    assert first["ids"].tolist() == [[1, 0], [1, 0], [2, 2]]
    assert first["labels"].tolist() == [[1, -100], [1, -100], [2, 2]]


@pytest.mark.parametrize(
    ("batches", "options", "words"),
    [
        ([(np.ones(8), np.ones(5))], {}, r"batch\[1\] has 5 rows where 8 were expected"),
        ([(np.ones(2), n) for n in (7, 8)], {}, r"batch\[1\] is 7 in one and 8 in the next"),
        ([np.ones(2), np.ones(2, "int8")], {}, "1-d float64 in one and 1-d int8 in the next"),
        ([np.ones(8)], {"split_rows": False}, "delivered in whole batches"),
    ],
)
def test_batches_that_are_not_rows_come_whole_or_not_at_all(produce, batches, options, words):
    produce(batches, **options)
    with pytest.raises(batchbus.Error, match=words):
        list(batchbus.Consumer("s", 3))
    assert_same(list(batchbus.Consumer("s", framework="numpy")), batches)


def test_fields_are_keys_positions_or_paths(produce):
    produce([(torch.ones(2), {"a.b": torch.zeros(2), "c": Pair(1, 2)})])
    (batch,) = batchbus.Consumer("s", fields={"x": 0, "y": "1.a.b", "z": "1.c.right"})
    assert_same(batch, {"x": torch.ones(2), "y": torch.zeros(2), "z": 2})
    with pytest.raises(ValueError, match=r"no field 'image'\. It has: 0, 1"):
        list(batchbus.Consumer("s", fields=("image",)))


def test_an_offset_and_reordering_change_the_batches_and_keep_every_row(produce):
    produce([np.array(rows) for rows in in_rows(50, 8)])

    def read(size=4, **options):
        return [batch.tolist() for batch in batchbus.Consumer("s", size, **options)]

    rotated = [*range(3, 50), 0, 1, 2]
    assert read(offset=3) == [[rotated[row] for row in rows] for rows in in_rows(50, 4)]
    assert read(None, offset=1) == in_rows(50, 8)[1:] + in_rows(8, 8)
    for options in ({"reorder": True}, {"reorder": 5}):
        reordered = read(**options)
        assert sorted(reordered) == in_rows(50, 4) != reordered
        assert reordered[-1] == [48, 49]
    assert read(reorder=5) == reordered != read(reorder=6)


def test_an_offset_that_would_hold_back_too_much_is_refused_at_once(stream):
    stream(size=2000)
    with pytest.raises(ValueError, match="would hold back over 1 GiB"):
        next(iter(batchbus.Consumer("s", offset=200)))


def test_java_reads_what_python_produces(produce, client_in):
    def batch(rows):
        boxes = [np.ones(row + 1, "int16") for row in rows]
        about = Pair([f"ä{row}" for row in rows], {"none": None, "big": 2**70, "raw": b"\1"})
        return {"x": torch.tensor(rows).bfloat16(), "boxes": boxes, "about": about}

    produce([batch([0, 1]), batch([2, 3])])
    java = client_in("java").open("s", 3)
    java.ask("begin")
    assert java.ask("show") == [
        ["bfloat16[3]", [0, 1, 2]],
        [[f"int16[{n}]", [1] * n] for n in (1, 2, 3)],
        {"left": ["ä0", "ä1", "ä2"], "right": {"none": None, "big": 2**70, "raw": [1]}},
    ]


def test_python_reads_what_java_produces(client_in):
    java = client_in("java")
    java.send("produce", "s")
    first, last = batchbus.Consumer("s", 3, timeout=30)
    assert (type(first).__name__, last.label.tolist()) == ("Specimen", [3])
    about = {"names": ["ä0", "ö0", "ä2"], "nothing": None, "raw": b"\0\1", "scale": 0.5}
    expected = (
        torch.tensor([[1, 2], [3, 4], [1, 2]], dtype=torch.bfloat16),
        torch.arange(3),
        [torch.zeros(n) for n in (1, 3, 1)],
        about | {"seen": torch.tensor([True, False, True])},
    )
    assert_same(tuple(first), expected)
    assert java.answer() is None
