"""What is particular to Python. The conformance suite holds both clients to the promises."""

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import batchbus
from processes import ALL, eventually

EVERYTHING = list(range(203))


def colours_of(swatches, indices):
    return np.array([swatches.colour(int(index)) for index in indices], np.uint8)[..., None, None]


def numpy_loader(batch_size=16, **options):
    return batchbus.Consumer(
        "s", batch_size, framework="numpy", fields=("image", "index"), **options
    )


def test_batches_are_torch_images_and_labels_by_default(common_stream):
    with batchbus.Consumer("s", batch_size=64) as loader:
        images, labels = next(iter(loader))
    assert (images.shape, images.dtype) == ((64, 3, 152, 152), torch.uint8)
    assert (labels.shape, labels.dtype) == ((64,), torch.int64)


def test_without_torch_batches_are_numpy(common_stream):
    script = "import sys; sys.modules['torch'] = None; import batchbus\n"
    script += "print(type(next(iter(batchbus.Consumer('s')))[0]).__name__)"
    assert subprocess.check_output([sys.executable, "-c", script], timeout=40) == b"ndarray\n"


def test_a_mapping_of_fields_gives_dicts(stream):
    stream("--no-shuffle")
    with batchbus.Consumer("s", 3, fields={"pixel_values": "image", "id": "index"}) as loader:
        batch = next(iter(loader))
    assert list(batch) == ["pixel_values", "id"]
    assert batch["id"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "../s"}, "is not a stream name"),
        ({"batch_size": 0}, "batch_size must be a whole number"),
        ({"batch_size": 2.5}, "batch_size must be a whole number"),
        ({"framework": "jax"}, 'framework must be "torch" or "numpy"'),
        ({"fields": "image"}, "fields must be like"),
        ({"join": "later"}, 'join must be "wait" or "now"'),
        ({"timeout": float("nan")}, "timeout must be a number"),
    ],
)
def test_a_senseless_option_is_refused_at_once(options, message):
    with pytest.raises(batchbus.Error, match=message) as error:
        batchbus.Consumer(**{"name": "s", **options})
    assert isinstance(error.value, ValueError)


def test_a_misspelt_field_is_named_and_leaves_no_consumer_behind(stream):
    server = stream()
    with pytest.raises(batchbus.Error, match=r"no field 'lable'\. It has: image, label, index"):
        batchbus.Consumer("s", fields=("lable",))
    assert server.status()["consumers"] == []


def test_another_platform_is_told_so(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(batchbus.Error, match="Linux only, and this is darwin"):
        batchbus.Consumer("s", framework="numpy")


def test_a_large_batch_is_the_shared_memory_itself(common_stream):
    with batchbus.Consumer("s", 32) as loader:
        images, _ = next(iter(loader))
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        if start <= images.data_ptr() < end:
            assert "memfd:batchbus:s" in line
            return
    pytest.fail("the batch is not mapped")


@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_a_slice_of_a_slice_keeps_its_rows(stream, swatches, framework):
    stream()
    with batchbus.Consumer("s", 16, framework=framework, fields=("image", "index")) as loader:
        kept = [(images[2:][:3], indices[2:5]) for images, indices in loader]
        gc.collect()
        assert len(list(loader)) == len(kept) == 13
    for images, indices in kept:
        assert (np.asarray(images) == colours_of(swatches, indices)).all()


def test_an_iterator_that_is_never_used_starts_no_epoch(stream):
    stream("--epochs", 1)
    with numpy_loader() as loader:
        epoch = iter(loader)
        first = next(epoch)[1]
        iter(loader)
        assert sorted(np.concatenate([first, *(indices for _, indices in epoch)])) == EVERYTHING


def test_a_pass_that_a_later_one_replaced_says_so(common_stream):
    with numpy_loader() as loader:
        earlier = iter(loader)
        next(earlier)
        next(iter(loader))
        with pytest.raises(batchbus.Error, match="Use one consumer for each loop"):
            next(earlier)


def test_one_thread_can_read_two_consumers_side_by_side(stream):
    stream("--pace", "lockstep", "--stall-timeout", "1h")
    with numpy_loader() as left, numpy_loader() as right:
        for _ in range(3):
            assert [(a[1] == b[1]).all() for a, b in zip(left, right, strict=True)] == [True] * 13


def test_breaking_out_of_a_loop_lets_the_others_finish_their_epoch(stream, client_in):
    server = stream("--pace", "lockstep", "--stall-timeout", "1h")
    other = client_in("python").open("s", 8)
    with numpy_loader() as loader:
        for _ in loader:
            break
        assert server.is_whole_epoch(other.epoch())


def test_a_forgotten_consumer_leaves_the_stream(stream):
    server = stream()
    threads = threading.active_count()
    next(iter(numpy_loader()))
    eventually(lambda: server.status()["consumers"] == [])
    eventually(lambda: threading.active_count() <= threads)


@pytest.mark.parametrize("by", ["thread", "signal handler", "KeyboardInterrupt"])
def test_a_consumer_that_waits_can_be_woken(stream, client_in, by):
    stream("--pace", "lockstep", "--stall-timeout", "1h")
    other = client_in("python").open("s", 16)
    other.epoch(5)
    with numpy_loader() as loader:
        interrupts = by == "KeyboardInterrupt"
        handler = signal.default_int_handler if interrupts else lambda *_: loader.close()
        previous = signal.signal(signal.SIGUSR1, handler)
        wake = loader.close if by == "thread" else lambda: os.kill(os.getpid(), signal.SIGUSR1)
        timer = threading.Timer(0.5, wake)
        try:
            with pytest.raises(KeyboardInterrupt if interrupts else batchbus.StreamClosed):  # noqa: PT012
                timer.start()
                next(iter(loader))
        finally:
            timer.join()
            signal.signal(signal.SIGUSR1, previous)
        if interrupts:
            other.kill()
            assert sorted(np.concatenate([indices for _, indices in loader])) == EVERYTHING


def test_a_consumer_cannot_be_pickled(common_stream):
    with numpy_loader() as loader, pytest.raises(batchbus.Error, match="one in each process"):
        pickle.dumps(loader)


def test_a_forked_child_keeps_its_batch_and_harms_none_of_the_parents(stream, swatches):
    stream()
    context = multiprocessing.get_context("fork")
    pool_was_reused = context.Event()
    with numpy_loader() as loader:
        epoch = iter(loader)
        images, indices = next(epoch)

        def child(images):
            assert pool_was_reused.wait(40)
            assert (images == colours_of(swatches, indices)).all()
            images[...] = 0
            with pytest.raises(batchbus.Error, match="belongs to the parent process"):
                next(epoch)
            loader.close()
            assert "memfd:batchbus" not in Path("/proc/self/maps").read_text()

        process = context.Process(target=child, args=(images,), daemon=True)
        process.start()
        assert (images == colours_of(swatches, indices)).all()
        del images
        for _ in range(3):
            assert [(x == colours_of(swatches, i)).all() for x, i in loader] == [True] * 13
        pool_was_reused.set()
        process.join(40)
        assert process.exitcode == 0
        assert len(list(loader)) == 13


def test_a_dataloader_that_forks_in_every_epoch_does_not_grow_the_pool(stream):
    server = stream()
    validation = torch.utils.data.DataLoader(
        range(4), num_workers=1, multiprocessing_context="fork"
    )
    with batchbus.Consumer("s", 16) as loader:
        for _ in range(12):
            kept = next(iter(loader))
            assert len(list(validation)) == 4
    assert len(kept[0]) == 16
    assert server.status()["memory_bytes"] < 12 << 20


def test_a_child_does_not_keep_a_dead_parent_looking_alive(stream, client_in):
    server = stream("--stall-timeout", "1h")
    parent = client_in("python").open("s", 8)
    parent.epoch(1, "keep")
    child = parent.ask("fork")
    try:
        parent.kill()
        eventually(lambda: server.status()["consumers"] == [])
        assert server.is_whole_epoch(client_in("python").open("s", 8).epoch(ALL))
    finally:
        os.kill(child, signal.SIGKILL)


def test_a_fork_loses_none_of_another_threads_writes(common_stream):
    with numpy_loader(64) as loader:
        counters = next(iter(loader))[0].reshape(-1).view(np.uint32)[::4096]
    counters[:] = 0
    forking = threading.Thread(
        target=lambda: [subprocess.run("true", preexec_fn=int) for _ in range(20)]
    )
    forking.start()
    rounds = 0
    while forking.is_alive():
        counters += 1
        rounds += 1
    assert (counters == rounds).all()


INTERRUPTED = """
import random, signal, batchbus
loader = batchbus.Consumer("s", 5, framework="numpy", fields=("image", "index"))
kept = next(iter(loader))[0]
before = kept.copy()
def interrupt(*_):
    global armed
    armed = False
    raise KeyboardInterrupt
signal.signal(signal.SIGALRM, interrupt)
random.seed(1)
for _ in range(1500):
    try:
        armed = True
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 6e-3))
        while armed:
            for _ in loader:
                pass
    except KeyboardInterrupt:
        pass
assert sorted(i for _, indices in loader for i in indices) == list(range(203))
assert (kept == before).all()
"""


def test_a_consumer_survives_ctrl_c_at_any_moment(common_stream):
    subprocess.run([sys.executable, "-c", INTERRUPTED], check=True, timeout=100)


def test_a_signal_handler_can_take_the_state_while_the_loop_waits(stream):
    server, states = stream(), []

    def checkpoint(*_):
        states.append(loader.state_dict())
        server.thaw()

    previous = signal.signal(signal.SIGUSR1, checkpoint)
    with numpy_loader() as loader:
        batches = iter(loader)
        seen = [next(batches)[1]]
        server.freeze()
        timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGUSR1))
        timer.start()
        seen += [indices for _, indices in batches]
        timer.join()
        signal.signal(signal.SIGUSR1, previous)
        loader.load_state_dict(states[0])
        epoch = seen[: states[0]["batches"]] + [indices for _, indices in loader]
    assert sorted(np.concatenate(epoch)) == EVERYTHING


def test_a_mask_must_have_a_truth_for_each_sample(stream):
    stream()
    assert len(batchbus.Consumer("s", subset=np.arange(203) < 5)) == 5
    with pytest.raises(ValueError, match="has 2 truths, and the stream 203 samples"):
        batchbus.Consumer("s", subset=[True, False])
