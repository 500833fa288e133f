"""Streams on a GPU, with the real bindings of both languages, on the driver in fake_gpu."""

import ctypes.util
import json
import os
import subprocess
from pathlib import Path

import pytest

import batchbus
from gpu_log import PATTERN, events, uploaded, watches_the_driver
from processes import ALL, ROOT, ClientError, cli, eventually, rows, streams, together

ROW = 3 * 152**2
IMAGES = 203 * ROW
NUMBERS = 203 * 17  # The labels, the indices and the field padding, which each trainer uploads.

on_gpu = pytest.mark.on_gpu


@on_gpu
def test_batches_are_whole_and_each_trainers_own_and_cross_the_bus_once(stream, client_in, gpu):
    server = stream()
    vandal, hoarder, java = client_in("python"), client_in("python"), client_in("java")
    for reader, size in (vandal, 16), (hoarder, 50), (java, 7):
        reader.open("s", size)
    vandal.start_epoch(ALL, "erase"), hoarder.start_epoch(ALL, "keep"), java.start_epoch()
    epochs = [reader.answer() for reader in (vandal, hoarder, java)]
    assert all(map(server.is_whole_epoch, epochs))
    assert hoarder.ask("kept") == epochs[1]
    if gpu:
        assert uploaded(gpu, [server.pid]) == IMAGES + PATTERN
        own = events(gpu, vandal.pid)
        assert (own["copy", 0], own["upload", 0], own["pageable", 0]) == (IMAGES, NUMBERS, 0)


@on_gpu
@watches_the_driver
@pytest.mark.parametrize("pace", ["free", "lockstep"])
def test_the_servers_memory_follows_the_batches_and_not_the_data(stream, client_in, gpu, pace):
    server = stream("--pace", pace)
    readers = [client_in("python", offset=n).open("s", size) for n, size in enumerate((16, 24))]
    for _ in range(6):
        assert all(map(server.is_whole_epoch, together(*readers)))
    assert 6 * IMAGES <= uploaded(gpu, [server.pid]) < 6.1 * IMAGES
    assert events(gpu, server.pid)["allocate", 0] < 3 * IMAGES


@on_gpu
@watches_the_driver
@pytest.mark.parametrize("jobs", [1, 2])
def test_each_gpu_gets_only_the_rows_of_its_ranks_and_once(stream, client_in, gpu, jobs):
    server = stream("--pace", "lockstep")
    ranks = [
        client_in("python", {"CUDA_VISIBLE_DEVICES": str(n)}).open("s", 8, place=(job, n, 2))
        for job in range(jobs)
        for n in (0, 1)
    ]
    pids = [server.pid, *(rank.pid for rank in ranks)]
    for _ in range(2):  # A second job may come to a GPU after the first has uploaded a batch.
        before = [uploaded(gpu, pids, number) for number in (0, 1)]
        epochs = together(*ranks)
        for job in epochs[:2], epochs[-2:]:
            assert server.is_whole_epoch([[r for epoch in job for r in rows(epoch) if r[0] >= 0]])
    for number in 0, 1:
        assert (uploaded(gpu, pids, number) - before[number]) // ROW == 102
    assert events(gpu, server.pid)["open", 1] == (jobs == 2)


JOB = """
import json, os, sys, time, batchbus, fake_torch_cuda, torch
folder, how, number, hold = sys.argv[1:]
if how == "load":
    loader = batchbus.load(folder, "imagenet-eval", 32, size=64, device="cuda")
else:
    own = torch.utils.data.DataLoader(torch.arange(203.0)[:, None].expand(203, 4096), 32)
    loader = batchbus.share(own, "s", device="cuda")
torch.cuda.set_device(int(number))
devices = {str((batch[0] if how == "load" else batch).device) for batch in loader}
print(json.dumps(sorted(devices)), flush=True)
while os.path.exists(hold):
    time.sleep(0.05)
"""


@watches_the_driver
@pytest.mark.parametrize("how", ["load", "share"])
def test_the_server_is_on_a_gpu_only_while_jobs_share_it(script, swatches, gpu, tmp_path, how):
    (hold := tmp_path / "hold").touch()
    first = script(JOB, swatches.folder, how, 1, hold)
    eventually(lambda: "cuda:1" in first.output)
    (server,) = json.loads(cli("ls", "--json").stdout)
    assert not events(gpu, server["pid"])
    assert script(JOB, swatches.folder, how, 1, "").result() == ["cuda:1"]
    hold.unlink()
    assert first.result() == ["cuda:1"]
    eventually(lambda: events(gpu, server["pid"])["leave", 1])
    own = events(gpu, server["pid"])
    assert streams()
    assert (own["open", 1], own["free", 1]) == (1, own["allocate", 1])
    assert own["pageable", 1] > 203 * 4 * 4096
    assert not [line for line in gpu.read_text().splitlines() if line.split()[2] == "0"]


@on_gpu
@watches_the_driver
def test_in_exclusive_mode_the_gpu_is_left_to_each_trainer(stream, client_in, gpu, monkeypatch):
    monkeypatch.setenv("FAKE_CUDA_MODE", "exclusive")
    server = stream()
    for _ in range(2):
        reader = client_in("python").open("s", 64)
        assert server.is_whole_epoch(reader.epoch())
        assert "takes one process at a time" in reader.output
        reader.kill()
    assert not events(gpu, server.pid)


@on_gpu
@watches_the_driver
def test_batches_that_the_server_has_no_room_for_are_uploaded_pinned(
    stream, client_in, gpu, monkeypatch
):
    monkeypatch.setenv("FAKE_CUDA_MIB", "40")
    server = stream()
    reader = client_in("python").open("s", 180)
    assert server.is_whole_epoch(reader.epoch())
    assert reader.output.count("the server has no room") == 1
    assert events(gpu, reader.pid)["upload", 0] == 180 * ROW + NUMBERS
    assert uploaded(gpu, [server.pid]) == 23 * ROW + PATTERN


@pytest.mark.parametrize(("size", "workers", "batches"), [(256, 1, 2), (128, 8, 8)])
def test_ordinary_sizes_work_by_default(script, gpu, size, workers, batches):
    job = """
    import json, os, sys, time, batchbus, fake_torch_cuda, torch
    size, workers, batches = map(int, sys.argv[1:])
    class Images(torch.utils.data.Dataset):
        def __len__(self):
            return size * batches
        def __getitem__(self, index):
            time.sleep(0.01)
            return torch.tensor(float(index)).expand(3, 224, 224), os.getpid()
    own = torch.utils.data.DataLoader(Images(), size, num_workers=workers)
    seen, pids = [], set()
    for images, makers in batchbus.share(own, device="cuda"):
        seen += images[:, -1, -1, -1].tolist()
        pids.update(makers.tolist())
    print(json.dumps([seen, len(pids)]))
    """
    seen, makers = script(job, size, workers, batches).result()
    assert seen == [*range(size * batches)]
    assert makers >= min(
        workers, 7
    )  # The first batch alone tells the size, and its worker is free.


@on_gpu
@watches_the_driver
@pytest.mark.parametrize(
    ("failure", "words"),
    [("fails", "CUDA_ERROR_NOT_SUPPORTED"), ("zeros", "does not read as it was written")],
)
def test_without_ipc_a_trainer_uploads_for_itself(stream, client_in, gpu, failure, words):
    server = stream()
    reader = client_in("python", {"FAKE_CUDA_IPC": failure}).open("s", 64)
    assert all(server.is_whole_epoch(reader.epoch()) for _ in range(2))
    assert reader.output.count("uploads its own batches") == 1
    assert words in reader.output
    assert events(gpu, reader.pid)["upload", 0] == 2 * (IMAGES + NUMBERS)
    eventually(lambda: events(gpu, server.pid)["leave", 0])


@on_gpu
def test_a_shared_view_stays_until_its_kernels_have_run(stream, script, swatches, gpu):
    stream("--memory", "12M")
    job = """
    import json, zlib, batchbus, fake_torch_cuda
    loader = batchbus.Consumer("s", 8, device="cuda", shared_view=True, fields=["image", "index"])
    batches = iter(loader)
    images, index = next(batches)
    index, rows, address = index.cpu().tolist(), images[2:], images.data_ptr()
    result = fake_torch_cuda.read_later(rows, 4)
    del images, rows
    # They go round the pool, and need no kernel that would wait for that one.
    addresses = [images.data_ptr() for _ in range(2) for images, _ in loader]
    seen = [[i, zlib.crc32(row)] for i, row in zip(index[2:], result().numpy())]
    reused = any(images.data_ptr() == address for _ in range(9) for images, _ in loader)
    print(json.dumps([seen, reused]))
    """
    seen, reused = script(job).result()
    assert seen == [swatches.row(index, 152)[::2] for index, _ in seen]
    assert reused


@on_gpu
def test_killed_trainers_free_their_blocks_and_a_killed_server_gives_no_garbage(stream, client_in):
    server = stream("--memory", "12M")
    doomed, viewer = (client_in("python", shared_view=True) for _ in range(2))
    copier = client_in("python")
    doomed.open("s", 8).epoch(3, "keep")
    doomed.kill()
    start = copier.open("s", 8).epoch(2)
    viewer.open("s", 8).epoch(1)
    server.kill()
    with pytest.raises(ClientError, match=r"StreamFailed: the server .* died"):
        viewer.ask("take", 1)
    copier.send("take", ALL)
    server = stream("--memory", "4M")  # So short that batches are copied piece by piece.
    assert server.is_whole_epoch(start + copier.answer())
    cli("stop", "s")
    with pytest.raises(ClientError, match="StreamClosed"):
        copier.epoch()
    assert server.wait() == 0


def test_load_sends_bytes_and_normalises_them_on_the_gpu(script, swatches, gpu):
    job = """
    import json, sys, batchbus, fake_torch_cuda
    def epoch(**options):
        loader = batchbus.load(sys.argv[1], "imagenet-eval", 48, size=64, **options)
        return [images.cpu() for images, _ in loader]
    expected = epoch()
    others = epoch(device="cuda:0", normalize=True), epoch(normalize=True)
    gaps = [float((a - b).abs().max()) for other in others for a, b in zip(expected, other)]
    print(json.dumps([max(gaps), len(gaps), str(others[0][0].dtype)]))
    """
    gap, batches, dtype = script(job, swatches.folder).result()
    assert (batches, dtype) == (10, "torch.float32")
    assert gap < 0.5 / 255 / 0.224 + 1e-5  # Half a level.
    if gpu:
        lines = [line.split() for line in gpu.read_text().splitlines()]
        assert uploaded(gpu, {int(line[0]) for line in lines}) < 1.1 * 203 * 3 * 64**2


PRODUCER = """
import batchbus, fake_torch_cuda, torch
def batches():
    for n in range(12):
        rows = torch.arange(4 * n, 4 * n + 4)
        code = rows[:, None].expand(4, 1000 + n).to(torch.bfloat16).cuda()
        names = [str(int(row)) for row in rows]
        yield {"code": code, "label": rows, "name": names, "one": torch.tensor(1)}
batchbus.Producer(batches, "s", device="cuda", memory="64M").serve()
"""

TRAINER = """
import json, sys, batchbus, fake_torch_cuda
rows = []
for batch in batchbus.Consumer("s", 6, device=sys.argv[1], pad_value=-1, offset=1, timeout=60):
    assert batch["code"].is_cuda == batch["one"].is_cuda == (sys.argv[1] != "cpu")
    code, label = batch["code"].cpu().float(), batch["label"].cpu()
    rows += zip(batch["name"], label.tolist(), (code == label[:, None]).sum(1).tolist())
    assert ((code == label[:, None]) | (code == -1)).all()
print(json.dumps(rows))
"""


def test_a_producers_tensors_stay_on_the_gpu_until_the_host_needs_them(script, client_in, gpu):
    producer = script(PRODUCER)
    expected = [[str(row), row, 1000 + row // 4] for row in [*range(1, 48), 0]]
    assert script(TRAINER, "cuda").result() == expected
    (server,) = json.loads(cli("ls", "--json").stdout)
    if gpu:
        assert events(gpu, server["pid"])["download", 0] == 0
        assert uploaded(gpu, [server["pid"]]) < 2000  # The labels.
        assert events(gpu, producer.pid)["download", 0] < 2000  # The pattern, after each batch.
        assert script(TRAINER, "cuda:1").result() == expected
    java = client_in("java").open("s", None)
    java.ask("begin")
    assert java.ask("show")[0][1] == [row for row in range(4) for _ in range(1000)]
    java.kill()
    assert script(TRAINER, "cpu").result() == expected
    assert "through the host" not in producer.output


@watches_the_driver
def test_a_producer_goes_through_the_host_where_the_gpu_has_no_room(script, gpu, monkeypatch):
    job = """
    import batchbus, fake_torch_cuda, torch
    def batches():
        return (torch.full((4, 1 << 18), n, dtype=torch.uint8).cuda() for n in range(40))
    batchbus.Producer(batches, "s", device="cuda", buffer=16).serve()
    """
    trainer = """
    import json, batchbus, fake_torch_cuda
    loader = batchbus.Consumer("s", 3, device="cuda", timeout=60)
    print(json.dumps([row.unique().tolist() for batch in loader for row in batch.cpu()]))
    """
    monkeypatch.setenv("FAKE_CUDA_MIB", "24")
    producer = script(job)
    assert script(trainer).result() == [[row // 4] for row in range(160)]
    assert 1 << 20 < events(gpu, producer.pid)["download", 0] < 40 << 20


@watches_the_driver
def test_djl_on_a_gpu_uploads_from_pinned_memory(stream, swatches, gpu):
    stream("--no-shuffle")
    target = ROOT / "batchbus-djl/target"
    classes = f"{target}/classes:{target}/test-classes:{(target / 'test-classpath').read_text()}"
    java = [Path(os.environ["JAVA_HOME"], "bin/java"), "--enable-native-access=ALL-UNNAMED"]
    command = [*java, "-cp", classes, "io.batchbus.djl.GpuTrainer"]
    lines = subprocess.check_output(command, text=True, timeout=60).splitlines()
    assert lines == [f"1 {swatches.row(index, 152)[2]}" for index in range(203)]


@watches_the_driver
@pytest.mark.parametrize(
    ("options", "gpus", "words"),
    [
        ("--device cuda", 0, "there is no GPU: the driver says CUDA_ERROR_NO_DEVICE"),
        ("--device cuda:2", 2, "there is no GPU cuda:2 among the 2"),
        ("--device gpu0", 2, "--device must be cpu, like cuda:0"),
    ],
)
def test_a_gpu_that_cannot_serve_is_a_clear_error(swatches, gpu, options, gpus, words):
    env = os.environ | {"FAKE_CUDA_GPUS": str(gpus)}
    result = cli("serve", swatches.folder, *options.split(), env=env)
    assert (result.returncode > 0, words in result.stderr) == (True, True), result.stderr
    assert "\tat " not in result.stderr


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="this machine has a driver")
def test_without_a_driver_asking_for_a_gpu_is_a_clear_error(swatches):
    assert "there is no GPU: the NVIDIA" in cli("serve", swatches.folder, "--device=cuda").stderr
    with pytest.raises(batchbus.Error, match="there is no GPU: the NVIDIA"):
        batchbus.load(swatches.folder, device="cuda")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": "mps"}, "device must be"),
        ({"pin_memory": True, "framework": "numpy"}, "only PyTorch's tensors can be pinned"),
        ({"shared_view": True}, "shared_view needs a device"),
        ({"normalize": ([0.5], [0])}, "normalize must be True, or"),
        ({"normalize": 0.5}, "normalize must be True, or"),
    ],
)
def test_senseless_options_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        batchbus.Consumer("s", **options)
