"""Streams on a GPU, with the real bindings of both languages, on the driver in fake_gpu."""

import collections
import ctypes.util
import json
import os
import subprocess
from pathlib import Path

import pytest

import batchbus
from processes import ALL, ROOT, TEST_GPU, ClientError, cli, rows, together

IMAGES = 203 * 3 * 152**2
EPOCH = IMAGES + 203 * 16
PATTERN = 64

on_gpu = pytest.mark.on_gpu
watches_the_driver = pytest.mark.skipif(TEST_GPU == "real", reason="it needs the test driver")


def traffic(log, pid):
    """Return the bytes that a process has copied, by kind and GPU."""
    totals = collections.Counter()
    for who, kind, gpu, size in map(str.split, log.read_text().splitlines()):
        totals[kind, int(gpu)] += int(size) * (int(who) == pid)
    return +totals


@on_gpu
def test_batches_are_whole_and_each_trainers_own_and_cross_the_bus_once(stream, client_in, gpu):
    server = stream()
    vandal, hoarder, java = client_in("python"), client_in("python", offset=5), client_in("java")
    for reader, size in (vandal, 16), (hoarder, 50), (java, 7):
        reader.open("s", size)
    vandal.start_epoch(ALL, "erase"), hoarder.start_epoch(ALL, "keep"), java.start_epoch()
    epochs = [reader.answer() for reader in (vandal, hoarder, java)]
    assert all(map(server.is_whole_epoch, epochs))
    assert hoarder.ask("kept") == epochs[1]
    if gpu:
        assert traffic(gpu, server.pid) == {("upload", 0): EPOCH, ("pageable", 0): PATTERN}
        own = traffic(gpu, vandal.pid)
        assert (own["copy", 0], own["upload", 0]) == (EPOCH, 203)  # The field padding.


@on_gpu
@watches_the_driver
@pytest.mark.parametrize(
    ("peers", "way"), [("yes", "peer"), ("no", "upload"), ("garbled", "upload")]
)
def test_a_group_on_two_gpus_costs_one_more_copy(stream, client_in, gpu, peers, way):
    server = stream("--memory", "30M", env=os.environ | {"FAKE_CUDA_PEERS": peers})
    ranks = [client_in("python", {"CUDA_VISIBLE_DEVICES": str(number)}) for number in (0, 1)]
    for number, rank in enumerate(ranks):
        rank.open("s", 8, place=("job", number, 2))
    for _ in range(2):  # The second GPU's pool is added while the first rank's blocks are made.
        before = traffic(gpu, server.pid) if gpu.exists() else None
        real = [row for epoch in together(*ranks) for row in rows(epoch) if row[0] >= 0]
        assert server.is_whole_epoch([real])
    assert traffic(gpu, server.pid) - before == {("upload", 0): EPOCH, (way, 1): EPOCH}
    assert traffic(gpu, ranks[1].pid)["copy", 1] > EPOCH * 0.99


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
    assert traffic(gpu, reader.pid)["upload", 0] == 2 * (EPOCH + 203)


@on_gpu
def test_a_shared_view_keeps_its_block_until_its_kernels_have_run(stream, script, swatches, gpu):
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
        uploaded = sum(int(size) for _, kind, _, size in lines if kind == "upload")
        assert uploaded < 2.1 * 203 * 3 * 64**2  # Two epochs, of bytes.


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
        assert traffic(gpu, server["pid"])["download", 0] == 0
        assert traffic(gpu, server["pid"])["upload", 0] < 2000  # The labels.
        assert traffic(gpu, producer.pid)["download", 0] == 13 * PATTERN
        assert script(TRAINER, "cuda:1").result() == expected
    java = client_in("java").open("s", None)
    java.ask("begin")
    assert java.ask("show")[0][1] == [row for row in range(4) for _ in range(1000)]
    java.kill()
    assert script(TRAINER, "cpu").result() == expected
    assert "through the host" not in producer.output


def test_share_serves_on_the_callers_gpu(script, gpu):
    job = """
    import json, batchbus, fake_torch_cuda, torch
    loader = batchbus.share(torch.utils.data.DataLoader(range(50), 8), "s", device="cuda")
    print(json.dumps([n for batch in loader if batch.is_cuda for n in batch.cpu().tolist()]))
    """
    trainer = script(job)
    assert trainer.result() == [*range(50)]
    assert not gpu or traffic(gpu, trainer.pid)["upload", 0] == 0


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
        ("--device cuda --memory 1100M", 2, "MiB are free (cuMemAlloc_v2 gave CUDA_ERROR_OUT_OF"),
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
        ({"shared_view": True}, "shared_view needs a device"),
        ({"normalize": ([0.5], [0])}, "normalize must be True, or"),
        ({"normalize": 0.5}, "normalize must be True, or"),
    ],
)
def test_senseless_options_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        batchbus.Consumer("s", **options)
