"""Promise 6: a seed fixes every byte of an epoch."""

import pytest

from pictures import save, scene
from processes import ALL, indices, rows


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    for number in range(90):
        save(scene(150, 200), folder / f"{number}.jpg", quality=90)
    return folder


@pytest.mark.parametrize(
    "client", [pytest.param("python", marks=pytest.mark.users_jvm), "java"], indirect=True
)
def test_a_seed_fixes_every_byte_whatever_the_threads_batches_and_memory(serve, client, copies):
    def epochs(name, batch_size, *options):
        serve(copies, "--size", 64, *options, name=name)
        reader = client().open(name, batch_size)
        return [rows(reader.epoch()) for _ in range(3)]

    first = epochs("a", 7, "--seed", 5, "--threads", 1)
    assert epochs("b", 32, "--seed", 5, "--threads", 5, "--memory", "1M") == first
    other = epochs("c", 7, "--seed", 6)
    checksums = [checksum for epoch in first + other for _, _, checksum in epoch]
    assert len(set(checksums)) == len(checksums) == 6 * 90, "epochs, seeds and copies all differ"


def test_a_late_joiner_gets_the_bytes_of_a_later_epoch(serve, client, copies):
    serve(copies, "--size", 64, "--seed", 5, name="alone")
    alone = client().open("alone", 8)
    expected = [rows(alone.epoch()) for _ in range(2)]
    assert [len(epoch) for epoch in expected] == [90, 90]

    serve(copies, "--size", 64, "--seed", 5, "--pace", "lockstep", "--threads", 2)
    first, late = client().open("s", 8), client()
    start = first.epoch(5)
    late.open("s", 20).start_epoch()
    assert rows(start + first.ask("take", ALL)) == expected[0]
    assert rows(first.epoch()) == rows(late.answer()) == expected[1]


def test_streams_without_a_seed_differ(serve, client_in, copies):
    reader = client_in("python")
    orders = [indices(reader.open(serve(copies, name=name).name, 8).epoch()) for name in "ab"]
    assert orders[0] != orders[1]
