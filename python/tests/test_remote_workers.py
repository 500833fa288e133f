"""Workers on other machines."""

import concurrent.futures
import itertools
import shutil
import subprocess

import numpy as np
import pyarrow.parquet
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

import batchbus
from nodes import TOKEN, free_addresses
from pictures import noise, save
from processes import LAUNCHER, Child, cli, eventually
from recipes import write_model
from sources import png, write_shards

COUNT = 200


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("BATCHBUS_TOKEN", TOKEN)


@pytest.fixture
def folder(tmp_path):
    for number in range(COUNT):
        save(noise(12, 12, number), tmp_path / f"images/{number % 2}/{number:03}.png")
    return tmp_path / "images"


@pytest.fixture
def work(children, tmp_path):
    def start(source, address, *options):
        command = [LAUNCHER, "work", source, "--for", address, *options]
        children.append(Child(command, tmp_path / f"{len(children)}.log", stdin=subprocess.DEVNULL))
        worker = children[-1]
        eventually(lambda: "working for" in worker.output or worker.process.poll() is not None)
        return worker

    return start


def epoch_of(loader):
    return [np.concatenate(column) for column in zip(*loader, strict=True)]


@pytest.mark.parametrize("weighted", [(), ("--balance-classes",)])
def test_workers_change_no_byte_even_if_they_lack_a_file(serve, work, folder, tmp_path, weighted):
    write_model(tmp_path / "m.onnx")
    (tmp_path / "r.toml").write_text("""embedding = { from = "image", steps = [
        { step = "RandomCrop", size = 8 },
        { step = "Onnx", model = "m.onnx", output = "embedding" }] }""")
    (address,), recipe = free_addresses(1), ("--recipe", tmp_path / "r.toml")
    (folder / "0/000.png").write_bytes(b"")
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "1/001.png").write_bytes(b"")
    server = serve(folder, *recipe, *weighted, "--seed=1", "--threads=1", "--listen", address)
    serve(folder, *recipe, *weighted, "--seed=1", name="plain")
    worker = work(copy, address, *recipe)
    ours, plain = (
        batchbus.Consumer(name, 8, framework="numpy", fields=("embedding", "index"))
        for name in ("s", "plain")
    )
    with pytest.warns(batchbus.SkippedSampleWarning, match="000.png") as caught:
        pairs = [(epoch_of(ours), epoch_of(plain)) for _ in range(20)]
    for pair in pairs:
        np.testing.assert_equal(*pair)
    assert not any("001.png" in str(warning.message) for warning in caught)
    assert server.status()["counters"]["remote_samples"] > 0, worker.output


@pytest.mark.parametrize("fate", ["kill", "freeze"])
def test_a_lost_workers_blocks_are_prepared_again_and_delivered_once(
    serve, work, folder, store, fate
):
    shutil.copytree(folder, store.folder, dirs_exist_ok=True)
    rows = "".join(f"{path.relative_to(folder)}\n" for path in sorted(folder.glob("*/*")))
    (store.folder / "all.csv").write_text("path\n" + rows)
    (address,) = free_addresses(1)
    server = serve(store.folder / "all.csv", "--size=8", "--listen", address)
    worker = work(f"{store.url}/all.csv", address, "--size=8", "--cache=off")
    store.delay_s = 1
    loader = batchbus.Consumer("s", 8, framework="numpy", fields=("index",))
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        epochs = pool.submit(lambda: [epoch_of(loader)[0] for _ in range(2)])
        eventually(lambda: store.active)
        getattr(worker, fate)()
        assert [sorted(each) for each in epochs.result()] == [list(range(COUNT))] * 2
    assert server.status()["counters"]["remote_redone"] > 0
    if fate == "freeze":  # What it now hands in is too late.
        store.delay_s = 0
        worker.thaw()
        for _ in itertools.takewhile(
            lambda _: not server.status()["counters"]["remote_samples"], range(99)
        ):
            assert sorted(epoch_of(loader)[0]) == list(range(COUNT))
        assert server.status()["counters"]["remote_samples"]


def test_a_worker_outlives_a_failure_of_its_storage(serve, work, tmp_path):
    write_shards(tmp_path, 1, COUNT, "tar.gz")
    copy = tmp_path / "copy/part-00.tar.gz"
    copy.parent.mkdir()
    shutil.copy(tmp_path / copy.name, copy)
    (address,) = free_addresses(1)
    server = serve(tmp_path / copy.name, "--size=8", "--threads=1", "--listen", address)
    worker = work(copy, address, "--size=8", "--cache=off")
    loader = batchbus.Consumer("s", 8, framework="numpy", fields=("index",))

    def is_whole():
        assert worker.process.poll() is None, worker.output
        return sorted(epoch_of(loader)[0]) == list(range(COUNT))

    away = copy.rename(tmp_path / "away")
    eventually(lambda: is_whole() and "handed a block back" in worker.output)
    away.rename(copy)
    eventually(lambda: is_whole() and server.status()["counters"]["remote_samples"])


def test_parquet_files_without_labels_are_told_apart(serve, tmp_path):
    for name, weight in (("ours", 0), ("theirs", 9)):
        table = pyarrow.table({"image": [png(number, weight) for number in range(8)]})
        pyarrow.parquet.write_table(table, tmp_path / f"{name}.parquet")
    (address,) = free_addresses(1)
    serve(tmp_path / "ours.parquet", "--listen", address)
    assert "its dataset is 8" in cli("work", tmp_path / "theirs.parquet", "--for", address).stderr


def test_a_worker_with_other_terms_is_refused_with_the_reason(serve, folder, swatches, tmp_path):
    (address,) = free_addresses(1)
    serve(folder, "--size=8", "--listen", address)
    (tmp_path / "token").write_text(TOKEN.upper() + "\n")
    (tmp_path / "classes").write_text("1\n0\n")
    for arguments, reason in [
        ([folder, "--size=8", "--token-file", tmp_path / "token"], "the token is wrong"),
        ([folder, "--size=9"], "its size is 8"),
        ([folder, "--size=8", "--classes", tmp_path / "classes"], "its labelling"),
        ([swatches.folder, "--size=8"], f"its dataset is {COUNT} samples"),
    ]:
        result = cli("work", "--for", address, *arguments)
        assert (result.returncode, reason in result.stderr) == (1, True), result.stderr


def test_tls_encrypts_and_checks_the_streams_certificate(serve, work, folder, tmp_path):
    address, plain = free_addresses(2)
    for name in ("ours", "theirs"):
        authority = trustme.CA()
        leaf = authority.issue_cert(address.partition(":")[0], key_type=trustme.KeyType.ECDSA)
        (tmp_path / name).mkdir()
        authority.cert_pem.write_to_path(tmp_path / name / "ca.crt")
        leaf.cert_chain_pems[0].write_to_path(tmp_path / name / "tls.crt")
        key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)
        (tmp_path / name / "tls.key").write_bytes(
            key.private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
        )
    ours, theirs = (("--tls", tmp_path / name) for name in ("ours", "theirs"))
    serve(folder, "--listen", address, *ours)
    serve(folder, "--listen", plain, name="plain")
    assert "working for" in work(folder, address, *ours).output
    assert "TLS failed" in work(folder, address, *theirs).output
    assert "TLS failed" in work(folder, plain, *ours).output
    assert "needs ca.crt" in work(folder, address, "--tls", folder).output
