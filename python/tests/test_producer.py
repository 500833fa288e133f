"""Any iterable as a producer, and what happens when it or its consumers misbehave."""

import itertools
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch

import batchbus
from processes import eventually, status_of, streams

PRODUCER = """
import itertools, signal, numpy, batchbus
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
batchbus.Producer((numpy.full(4, n) for n in itertools.count()), "s").serve()
"""


def numbers(count, size=1):
    return [np.full(size, number) for number in range(count)]


def firsts(batches):
    return [int(batch[0]) for batch in batches]


def test_a_generator_with_a_frozen_model_runs_once_for_all_consumers(produce):
    model, calls = torch.nn.Linear(3, 2), []

    def embeddings():
        for number in range(30):
            calls.append(number)
            yield model(torch.full((4, 3), float(number)))

    producer = produce(embeddings, epochs=2)
    loaders = [batchbus.Consumer("s", size) for size in (None, 7)]
    with pytest.raises(TypeError):
        len(loaders[0])
    with ThreadPoolExecutor() as pool:
        whole, cut = pool.map(lambda loader: torch.cat([*loader, *loader]), loaders)
    producer.served.result(30)
    assert calls == [*range(30)] * 2
    assert torch.equal(whole, cut)
    assert torch.allclose(whole[-1], model(torch.full((3,), 29.0)))
    with pytest.raises(batchbus.StreamClosed, match="has served its 2 epochs"):
        list(loaders[0])


@pytest.mark.parametrize("sized", [True, False])
def test_a_loop_that_never_asks_for_the_end_has_had_its_epoch(produce, sized):
    producer = produce(numbers(5) if sized else lambda: iter(numbers(5)), epochs=2)
    with batchbus.Consumer("s") as loader:
        for _ in range(2):
            batches = iter(loader)
            assert firsts(itertools.islice(batches, 5)) == [*range(5)]
            time.sleep(0.5)  # The end arrives.
    producer.served.result(30)


def test_an_abandoned_pass_is_followed_by_a_whole_one(produce):
    produce(numbers(100))
    with batchbus.Consumer("s") as loader:
        for _ in range(20):
            assert firsts(itertools.islice(loader, 3)) == [0, 1, 2]
        assert firsts(loader) == [*range(100)]


def test_an_iterator_is_one_epoch_and_says_so(produce):
    with pytest.raises(ValueError, match="an iterator has one epoch, not 3"):
        batchbus.Producer(iter([]), "s").serve(epochs=3)
    producer = produce(iter(numbers(100)))
    loader = batchbus.Consumer("s")
    next(iter(loader))
    with pytest.raises(batchbus.StreamClosed, match="a function that returns a new iterator"):
        list(loader)
    producer.served.result(30)


def test_an_empty_source_has_empty_epochs(produce):
    produce([])
    loader = batchbus.Consumer("s", 4)
    assert (len(loader), list(loader), list(loader)) == (0, [], [])


def test_a_loader_may_reuse_its_buffer_and_a_batch_is_still_yours(produce):
    def batches():
        buffer = np.empty((2, 100_000), "int32")
        for number in range(40):
            buffer[:] = number
            yield buffer

    produce(batches, join_window=0)
    keeper, eraser = (batchbus.Consumer("s") for _ in range(2))
    kept = []
    for mine, theirs in zip(keeper, eraser, strict=True):
        theirs.fill_(-1)
        kept.append(mine)
    assert [batch.unique().tolist() for batch in kept] == [[number] for number in range(40)]
    assert status_of("s")["memory_bytes"] < 20 * 800_000


def test_batches_that_grow_keep_within_the_memory_and_one_that_cannot_is_refused(produce):
    sizes = [10, 10_000, 100, 200_000, 50, 400_000] * 5
    produce([np.full(size, size) for size in [*sizes, 600_000]], memory="16M")
    batches = iter(batchbus.Consumer("s"))
    kept = list(itertools.islice(batches, len(sizes) - 3))
    assert [(len(batch), *batch.unique().tolist()) for batch in kept] == [
        (size, size) for size in sizes[:-3]
    ]
    with pytest.raises(batchbus.StreamFailed, match=r"takes 4\.6 MiB, and the pool of 16\.0 MiB"):
        list(batches)


def test_an_exception_reaches_every_consumer_after_the_good_batches(produce, client_in):
    def failing():
        yield {
            "image": np.ones((1, 1), "uint8"),
            "label": np.ones(1, int),
            "index": np.ones(1, int),
        }
        raise KeyError("no \x1b[31m such file")

    producer = produce(failing)
    java, batches = client_in("java").open("s", None), iter(batchbus.Consumer("s"))
    java.start_epoch()
    assert "image" in next(batches)
    for read in (lambda: next(batches), java.answer):
        with pytest.raises(
            Exception, match=r"(?s)failed: its loader raised KeyError.*in failing"
        ) as e:
            read()
        assert "\x1b" not in str(e.value)
    assert isinstance(producer.served.exception(30), KeyError)


def test_a_consumer_that_stalls_in_a_pass_is_told_and_then_gets_a_whole_epoch(produce):
    produce(numbers(50), stall_timeout=0.5)
    fast, slow = (batchbus.Consumer("s") for _ in range(2))
    batches = iter(slow)
    next(batches)
    assert firsts(fast) == [*range(50)]
    with pytest.raises(batchbus.FellBehind, match="lost the rest of its epoch"):
        list(batches)
    assert firsts(slow) == [*range(50)]


def test_a_late_consumer_waits_for_the_next_epoch_or_takes_the_rest_of_this_one(produce):
    produce(numbers(200))
    early = batchbus.Consumer("s")
    batches = iter(early)
    firsts(itertools.islice(batches, 100))

    def read(join):
        with batchbus.Consumer("s", join=join) as loader:
            return firsts(loader)

    with ThreadPoolExecutor() as pool:
        rest, whole = (pool.submit(read, join) for join in ("now", "wait"))
        eventually(lambda: sum(c["state"] != "idle" for c in status_of("s")["consumers"]) == 3)
        firsts(batches)
        early.close()
        assert rest.result() in [[*range(start, 200)] for start in range(100, 103)]
        assert whole.result() == [*range(200)]


@pytest.mark.parametrize(
    ("sent", "error", "words"),
    [
        (signal.SIGKILL, batchbus.StreamFailed, r"its producer \(pid \d+\) died"),
        (signal.SIGSTOP, batchbus.StreamFailed, "its producer is frozen"),
        (signal.SIGINT, batchbus.StreamClosed, "was stopped by its producer"),
    ],
)
def test_a_producer_that_goes_away_is_named_and_leaves_nothing(script, sent, error, words):
    producer = script(PRODUCER)
    eventually(streams)
    server = psutil.Process(status_of("s")["pid"])
    assert status_of("s")["samples"] is None
    batches = iter(batchbus.Consumer("s", timeout=1))
    next(batches)
    producer.process.send_signal(sent)
    with pytest.raises(error, match=words):
        list(batches)
    producer.kill()
    eventually(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)


def test_a_taken_name_and_senseless_options_are_refused(produce):
    produce([])
    with pytest.raises(batchbus.Error, match='stream "s" is already running'):
        batchbus.Producer([], "s").serve()
    with pytest.raises(ValueError, match="buffer must be from 1"):
        batchbus.Producer([], "t", buffer=0).serve()
    with pytest.raises(ValueError, match=r"not a str\. For a folder of images, use batchbus\.load"):
        batchbus.Producer("./photos", "t")


@pytest.mark.parametrize("indexed", [True, False], ids=["indexed", "sequential"])
def test_jobs_that_validate_on_different_schedules_do_not_wait_each_other_out(
    produce, script, indexed
):
    def source(count):
        return torch.utils.data.DataLoader(range(count), 2) if indexed else numbers(count // 2, 2)

    produce(source(200), "train", pace="lockstep", stall_timeout=1000)
    produce(source(40), "val", pace="lockstep", stall_timeout=1000)
    job = """
    import json, pathlib, sys, time, batchbus
    train, val = (batchbus.Consumer(name, framework="numpy") for name in ("train", "val"))
    every, folder, steps, checks = int(sys.argv[1]), pathlib.Path(__file__).parent, 0, []
    (folder / f"ready{every}").touch()
    while len(list(folder.glob("ready*"))) < 2:
        time.sleep(0.01)
    for epoch in range(2):
        for _ in train:
            steps += 1
            if steps % every == 0:
                checks.append(len(list(val)))
    print(json.dumps([steps, checks]))
    """
    often, seldom = script(job, 70), script(job, 100)
    assert often.result(40) == seldom.result(40) == [200, [20, 20]]
    assert status_of("train")["prepared"] == 400
