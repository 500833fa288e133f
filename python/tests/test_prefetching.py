"""pin_memory and device: batches that a thread makes ahead of the loop."""

import json

import pytest
import torch

import batchbus
from gpu_log import events, watches_the_driver
from processes import TEST_GPU

ROW = 3 * 152**2
WAYS = [{"pin_memory": True}, {"device": "cuda"}]
MIXING = {"device": "cuda", "normalize": True, "mixup": 0.2, "cutmix": 1.0}
each_way = pytest.mark.parametrize("options", WAYS, ids=["pinned", "device"])


@pytest.fixture
def on_gpu():
    """These trainers upload for themselves, also under BATCHBUS_TEST_GPU."""
    return False


@watches_the_driver
@pytest.mark.parametrize("options", [*WAYS, MIXING, {}], ids=["pinned", "device", "mixed", "plain"])
def test_the_training_thread_never_waits_for_the_gpu(stream, script, gpu, options):
    stream()
    job = """
    import json, sys, batchbus, fake_torch_cuda
    loader = batchbus.Consumer("s", 16, **json.loads(sys.argv[1]))
    for _ in range(2):
        for batch in loader:
            images, labels = (each.to("cuda", non_blocking=True) for each in batch)
            fake_torch_cuda.work(0.002)
    print(0)
    """
    trainer = script(job, json.dumps(options))
    trainer.result()
    waits, own = events(gpu, trainer.pid, main_thread=True)["wait", 0], events(gpu, trainer.pid)
    if options:
        assert (waits, own["pageable", 0], own["download", 0]) == (0, 0, 0)
        assert own["wait", 0] == (2 * 13 if "device" in options else 0)  # One for each batch.
        assert own["upload", 0] // ROW == 2 * 203
    else:
        assert waits == 2 * 2 * 13


@each_way
def test_a_checkpoint_counts_only_the_batches_handed_over(stream, script, gpu, options):
    stream()
    job = """
    import json, os, sys, time, batchbus, fake_torch_cuda
    def loader():
        return batchbus.Consumer("s", 16, fields=["index"], **json.loads(sys.argv[1]))
    first = loader()
    batches = iter(first)
    seen = [n for _ in range(3) for n in next(batches)[0].tolist()]
    while first.stats()["consumers"][0]["samples_this_epoch"] < 5 * 16:  # Two more are made.
        time.sleep(0.01)
    second = loader()
    second.load_state_dict(state := first.state_dict())
    first.close()
    seen += [n for index, in second for n in index.tolist()]
    print(json.dumps([state["batches"], sorted(seen), second.state_dict()["epoch"]]))
    """
    assert script(job, json.dumps(options)).result() == [3, [*range(203)], 1]


@each_way
def test_a_batchs_memory_is_not_used_again_before_its_kernels_have_run(
    stream, script, swatches, gpu, options
):
    stream("--no-shuffle")
    job = """
    import json, sys, zlib, batchbus, fake_torch_cuda
    results = []
    fake_torch_cuda.work(1)
    for images, _ in batchbus.Consumer("s", 16, **json.loads(sys.argv[1])):
        results.append(fake_torch_cuda.read_later(images.cuda(non_blocking=True), 0))
    print(json.dumps([zlib.crc32(row) for result in results for row in result().numpy()]))
    """
    expected = [swatches.row(index, 152)[2] for index in range(203)]
    assert script(job, json.dumps(options)).result() == expected


def test_mixing_on_a_gpu_gives_what_it_gives_on_the_host(stream, script, gpu):
    stream("--no-shuffle", "--seed", 1)
    job = """
    import json, sys, batchbus, fake_torch_cuda, torch
    options = json.loads(sys.argv[1])
    there, here = (batchbus.Consumer("s", 16, **options | {"device": d}) for d in ("cuda", "cpu"))
    pairs = [pair for both in zip(there, here, strict=True) for pair in zip(*both)]
    alike = all(a.is_cuda and torch.allclose(a.cpu(), b, atol=1e-5) for a, b in pairs)
    try:
        next(iter(batchbus.Consumer("s", 200, num_classes=1, **options)))
    except ValueError as error:
        print(json.dumps([len(pairs), alike, str(error)]))
    """
    count, alike, message = script(job, json.dumps(MIXING)).result()
    assert (count, alike) == (26, True)
    assert "labels from 0 to 0" in message


SHARING = """
import json, sys, threading, warnings, batchbus, fake_torch_cuda, torch
from torch.utils import data
class Pair:
    def __init__(self, samples):
        self.values, self.is_pinned = torch.stack([x for x, _ in samples]), False
    def pin_memory(self):
        self.values, self.is_pinned = self.values.pin_memory(), True
        return self
class Rows(data.Dataset):
    def __len__(self):
        return 50
    def __getitem__(self, index):
        if index == 30:
            warnings.warn("row 30 is odd")
        return torch.full((3,), index), f"row {index}"
class Steps(data.IterableDataset):
    def __iter__(self):
        return map(Rows().__getitem__, range(50))
class Backwards(data.Sampler):
    def __iter__(self):
        return iter(range(49, -1, -1))
loaders = {
    "rows": data.DataLoader(Rows(), 8, pin_memory=True),
    "own class": data.DataLoader(Rows(), 8, collate_fn=Pair, pin_memory=True),
    "sampler": data.DataLoader(Rows(), 8, sampler=Backwards(), num_workers=1, pin_memory=True),
    "iterable": data.DataLoader(Steps(), 8, pin_memory=True),
    "unpinned": data.DataLoader(Rows(), 8),
}
loader, warned = batchbus.share(loaders[sys.argv[1]]), set()
warnings.showwarning = lambda text, *_: warned.add(f"{threading.current_thread().name}: {text}")
def values(batch):
    return batch.values if isinstance(batch, Pair) else batch[0]
for batch in loader:
    break
batches = [values(batch) for batch in loader]
threads = [each.name for each in threading.enumerate() if "prefetch" in each.name]
pinned = {batch.is_pinned() for batch in batches}
print(json.dumps([torch.cat(batches)[:, 0].tolist(), [*pinned], [*warned], threads]))
"""


@pytest.mark.parametrize("kind", ["rows", "own class", "sampler", "iterable", "unpinned"])
def test_share_pins_as_its_loader_would(script, gpu, kind):
    seen, pinned, warned, threads = script(SHARING, kind).result()
    assert seen == sorted(range(50), reverse=kind == "sampler")
    assert (pinned, warned, threads) == ([kind != "unpinned"], ["MainThread: row 30 is odd"], [])


@watches_the_driver
def test_a_trainer_that_cannot_pin_still_gets_its_batches(stream, client_in, gpu):
    server = stream()
    reader = client_in("python", {"FAKE_CUDA_PINNED_MIB": "1"}, device="cuda").open("s", 64)
    assert server.is_whole_epoch(reader.epoch())
    assert reader.output.count("no more memory can be pinned") == 1
    assert events(gpu, reader.pid)["pageable", 0] // ROW == 203


@pytest.mark.skipif(TEST_GPU == "real" or torch.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_pin_memory_only_warns(swatches):
    own = torch.utils.data.DataLoader(range(20), 8, pin_memory=True)
    for loader, count in (
        (batchbus.share(own), 3),
        (batchbus.load(swatches.folder, "imagenet-eval", 100, size=8, pin_memory=True), 3),
    ):
        with loader, pytest.warns(UserWarning, match="'pin_memory' argument is set as true"):
            assert len(list(loader)) == count


def test_a_prefetching_consumer_survives_ctrl_c_at_any_moment(stream, script, gpu):
    stream(size=8)
    job = """
    import json, random, signal, batchbus, fake_torch_cuda
    loader = batchbus.Consumer("s", 50, fields=["index"], pin_memory=True)
    list(loader)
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
                for _ in zip(range(random.randrange(1, 7)), loader):
                    pass
        except KeyboardInterrupt:
            pass
        except RuntimeError as error:  # Thread.start can turn it into one.
            assert isinstance(error.__context__, KeyboardInterrupt)
    print(json.dumps(sorted(n for index, in loader for n in index.tolist())))
    """
    assert script(job).result() == [*range(203)]


def test_pinning_leaves_the_loop_its_threads(stream, script, gpu):
    stream()
    job = """
    import batchbus, fake_torch_cuda, torch
    next(iter(batchbus.Consumer("s", 16, pin_memory=True)))
    print(torch.get_num_threads())
    """
    threads = {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2", "MKL_DYNAMIC": "false"}
    assert script(job, env=threads).result() == 2


@watches_the_driver
@each_way
def test_batches_that_are_made_ahead_do_not_spoil_a_graph_capture(stream, script, gpu, options):
    stream()
    job = """
    import json, sys, batchbus, fake_torch_cuda
    batches = iter(batchbus.Consumer("s", 16, **json.loads(sys.argv[1])))
    kept = [next(batches)]
    fake_torch_cuda.call(0, "fakeBeginCapture")
    print(len([*kept, *batches]))
    """
    assert script(job, json.dumps(options)).result() == 13


@watches_the_driver
def test_a_new_consumer_uses_the_gpu_memory_that_earlier_ones_have_freed(stream, script, gpu):
    stream()
    job = """
    import batchbus, fake_torch_cuda
    for _ in range(8):
        with batchbus.Consumer("s", 203, fields=["image"], device="cuda") as loader:
            list(loader)
        fake_torch_cuda.call(0, "fakeRun", None)
    print(0)
    """
    trainer = script(job)
    trainer.result()
    assert events(gpu, trainer.pid)["allocate", 0] < 3 * 203 * ROW


def test_a_job_that_exits_in_the_middle_of_an_epoch_prints_no_error(script, gpu):
    job = """
    import batchbus, fake_torch_cuda
    from torch.utils import data
    class Numbers(data.Dataset):
        def __len__(self):
            return 48
        def __getitem__(self, index):
            return index
    batches = iter(batchbus.share(data.DataLoader(Numbers(), 8, pin_memory=True)))
    print(len(next(batches)))
    """
    trainer = script(job)
    assert trainer.process.wait(100) == 0
    assert trainer.output == "8\n"
