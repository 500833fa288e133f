"""Callers of load share a stream exactly when they ask for the same, of a source as it is now."""

import os
import shutil
import signal
import warnings

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import batchbus
from batchbus._launch import launcher
from processes import cli, eventually, stop, streams
from sources import PLAIN, png, rows_of, write_manifest, write_shards, write_tar

pytestmark = [
    pytest.mark.usefixtures("stops_streams"),
    pytest.mark.filterwarnings("ignore:this job does not share"),
]


def load(source, *fields, recipe="cifar-eval", batch_size=50, **options):
    usual = {"size": 4} if recipe == "cifar-eval" else {}
    usual |= {"dtype": "uint8", "framework": "numpy", "fields": ("image", *(fields or ["label"]))}
    return batchbus.load(source, recipe, batch_size, **usual | options)


def pid(loader):
    return loader.stats()["pid"]


def put(folder, files):
    for name, number in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(png(number))
    return folder


def rewrite(path, write):
    """Leave no trace in the file's size or date."""
    before = path.stat()
    write(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def fold(path, numbers, label=lambda number: number):
    path.write_text("path,label\n" + "".join(f"{n}.png,{label(n)}\n" for n in numbers))
    return path


@pytest.fixture
def pets(tmp_path):
    return put(tmp_path / "pets", {"cat/a.png": 0, "cat/deep/er/b.png": 1, "dog/c.png": 2})


@pytest.fixture
def starts(monkeypatch):
    """The commands of the servers that this process starts."""
    commands, start = [], launcher.start
    monkeypatch.setattr(launcher, "start", lambda *given: commands.append(given) or start(*given))
    return commands


def test_defaults_that_are_spelled_out_share_with_those_that_are_not(pets, starts):
    with batchbus.load(pets) as first, warnings.catch_warnings(action="error"):
        for options in [
            {"recipe": "imagenet-train", "size": np.int64(224), "dtype": np.float32},
            {"pace": "free", "buffer": 2, "join_window": "2%", "on_error": "skip"},
            {"stall_timeout": "60s", "shuffle": True, "shuffle_window": "256M"},
            {"stall_timeout": 60, "join_window": 0.02, "shuffle_window": 256 << 20},
            {"stall_timeout": "1m", "threads": 1, "memory": "1G", "cache": "off"},
        ]:
            with batchbus.load(pets, **options) as loader:
                assert pid(loader) == pid(first)
    assert len(starts) == 1


def test_a_job_that_differs_gets_its_own_stream_and_one_warning(pets):
    with batchbus.load(pets, size=160, buffer=3) as first:
        with pytest.warns(
            UserWarning, match=r"\(size: 160 there, 224 here; buffer: 3 there, 2 h"
        ) as caught:
            second = batchbus.load(pets)
        assert [each.filename for each in caught] == [__file__]
        assert [next(iter(each))[0].shape[-1] for each in (first, second)] == [160, 224]
        with pytest.warns(UserWarning, match=r"\(seed: none there, 0 here\)$"):
            assert pid(batchbus.load(pets, seed=0)) not in (pid(first), pid(second))


def test_a_mistake_is_refused_though_a_stream_runs(pets):
    with load(pets), pytest.raises(ValueError, match="--threads must be from 1"):
        load(pets, threads=0)


def test_a_frozen_server_holds_no_new_job_back(pets):
    with load(pets) as first:
        os.kill(frozen := pid(first), signal.SIGSTOP)
        try:
            assert rows_of(load(pets)) == [(0, 0), (1, 0), (2, 1)]
        finally:
            os.kill(frozen, signal.SIGCONT)


def test_a_signature_shows_nowhere_and_two_of_them_are_one_source(store, starts):
    write_manifest(store.folder, 3)
    url = f"{store.url}/all.csv?X-Amz-Signature="
    base = store.url.replace("//", "//user:{}@")
    with (
        load(url + "secret1", base=base.format("secret1")) as first,
        load(url + "secret2", base=base.format("secret2")) as second,
    ):
        assert rows_of(second) == [(0, 0), (1, 1), (2, 2)]
        server = psutil.Process(pid(first))
        assert "secret" not in str([server.cmdline(), server.parent().cmdline(), first.stats()])
        assert len(starts) == 1
        with pytest.warns(UserWarning, match="source: ") as caught:
            assert pid(load(url + "secret3&token=secret4", base=store.url)) != pid(first)
        assert "secret" not in str(caught[0].message)


@pytest.mark.parametrize("where", ["here", "on the web"])
def test_each_fold_gets_its_own_manifest_and_earlier_jobs_keep_theirs(store, where):
    write_manifest(store.folder, 6)
    file = fold(store.folder / "train.csv", [0, 1])
    source = file if where == "here" else f"{store.url}/train.csv"
    loaders = [load(source)]
    for numbers in ([2, 3], [4, 5]):
        rewrite(file, lambda path, numbers=numbers: fold(path, numbers))
        loaders.append(load(source))
    assert [rows_of(each) for each in loaders] == [[(n, n), (n + 1, n + 1)] for n in (0, 2, 4)]
    fold(file, [4, 5])
    assert pid(load(source)) == pid(loaders[-1]), "the same content is the same version"


def test_an_outdated_stream_that_nobody_reads_makes_room_without_a_warning(tmp_path):
    write_manifest(tmp_path, 2)
    load(fold(tmp_path / "train.csv", [0])).close()
    with warnings.catch_warnings(action="error"), load(fold(tmp_path / "train.csv", [1])) as loader:
        assert rows_of(loader) == [(1, 1)]
        assert len(streams()) == 1


def test_any_change_of_a_folders_samples_gives_a_new_listing(pets):
    first = load(pets)
    (pets / "cat/notes.txt").write_text("no sample")
    assert pid(load(pets)) == pid(first)
    put(pets, {"cat/deep/er/z.png": 3})
    assert rows_of(load(pets)) == [(0, 0), (1, 0), (3, 0), (2, 1)]
    assert rows_of(first) == [(0, 0), (1, 0), (2, 1)]
    (pets / "cat").rename(pets / "lion")
    (pets / "lion/deep/er/b.png").unlink()
    assert rows_of(kept := load(pets)) == [(2, 0), (0, 1), (3, 1)]
    (pets / "dog/c.png").unlink()
    put(pets, {"dog/c.png": 9, "dog/.hidden/d.png": 4})
    assert rows_of(load(pets)) == [(9, 0), (0, 1), (3, 1)]
    assert kept.dataset.classes == ["dog", "lion"]


@pytest.mark.parametrize("cache", ["off", "decoded"])
def test_a_later_job_gets_a_picture_that_was_overwritten_in_place(pets, cache):
    with load(pets, cache=cache) as loader:
        assert rows_of(loader) == [(0, 0), (1, 0), (2, 1)]
    put(pets, {"cat/a.png": 7})
    assert rows_of(load(pets, cache=cache)) == [(7, 0), (1, 0), (2, 1)]


def test_a_growing_folder_stays_shared_until_its_numbers_are_lost(pets):
    first = load(pets, "label", "path", rescan=True)
    assert first.dataset.targets == [0, 0, 1]
    long_name = "ant/" + "x" * 200 + ".png"
    put(pets, {long_name: 3})
    second = load(pets, "label", "path", rescan=True)
    assert pid(second) == pid(first)
    assert rows_of(second)[-1] == rows_of(first)[-1] == (3, 2, long_name)
    assert (first.dataset.classes, first.dataset.targets) == (["cat", "dog", "ant"], [0, 0, 1, 2])
    shutil.rmtree(pets)
    put(pets, {"bee/e.png": 5})
    with pytest.warns(UserWarning, match="numbered anew"):
        assert rows_of(load(pets, rescan=True)) == [(5, 0)]


def test_class_lists_weights_and_recipe_files_count_by_their_content(pets, tmp_path):
    classes, weights, recipe = (tmp_path / name for name in ("classes", "weights", "r.toml"))
    classes.write_text("cat\ndog\n")
    weights.write_text("1\n0\n0\n")
    recipe.write_text('image = [{step = "CenterCrop", size = 2}]')

    def epoch():
        loaders.append(load(pets, recipe=recipe, classes=classes, weights=weights))
        return next(iter(loaders[-1]))[0].shape[-1], set(rows_of(loaders[-1]))

    loaders = []
    assert epoch() == (2, {(0, 0)})
    rewrite(classes, lambda path: path.write_text("dog\ncat\n"))
    assert epoch() == (2, {(0, 1)})
    rewrite(weights, lambda path: path.write_text("0\n0\n1\n"))
    assert epoch() == (2, {(2, 0)})
    rewrite(recipe, lambda path: path.write_text(path.read_text().replace("2", "3")))
    assert epoch() == (3, {(2, 0)})

    os.kill(pid(loaders[2]), signal.SIGKILL)
    with pytest.raises(batchbus.Error, match="the file of its recipe has changed"):
        list(loaders[2])


@pytest.mark.parametrize("pattern", ["", "/*.tar"])
def test_a_new_or_rewritten_shard_gives_a_new_listing(tmp_path, pattern):
    (folder := tmp_path / "shards").mkdir()
    write_shards(folder, 1, 2)
    first = load(f"{folder}{pattern}")
    assert pid(load(f"{folder}{pattern}")) == pid(first)
    last = write_tar(folder / "z.tar", [("a.png", png(5)), ("a.cls", b"3")])
    assert rows_of(load(f"{folder}{pattern}")) == [(0, 0), (1, 0), (5, 3)]
    rewrite(last, lambda path: write_tar(path, [("b.cls", b"4"), ("b.png", png(6))]))
    assert rows_of(load(f"{folder}{pattern}")) == [(0, 0), (1, 0), (6, 4)]
    assert rows_of(first) == [(0, 0), (1, 0)]


@pytest.mark.parametrize("where", ["here", "on the web"])
def test_a_rewritten_parquet_file_gives_a_new_listing(store, where):
    def write(number):
        pq.write_table(pa.table({"image": [png(number)], "label": [number]}), file)

    file = store.folder / "train.parquet"
    source = file if where == "here" else f"{store.url}/train.parquet"
    write(1)
    assert rows_of(first := load(source)) == [(1, 1)]
    assert pid(load(source)) == pid(first)
    write(2)
    assert rows_of(load(source)) == [(2, 2)]


def test_serve_does_not_take_an_outdated_stream_for_its_own(serve, pets, monkeypatch):
    serve(pets, *PLAIN, "--classes", pets)
    monkeypatch.chdir(pets)
    command = ("serve", ".", "--name=s", *PLAIN, "--classes=.", "--buffer=2")
    assert "already running with these settings" in cli(*command).stdout
    put(pets, {"dog/d.png": 3})
    result = cli(*command)
    assert result.returncode == 1
    assert "source is an earlier version, not the current one" in result.stderr


def test_a_job_and_its_checkpoint_stay_with_their_labels_and_files(tmp_path):
    write_manifest(tmp_path, 40)
    file = fold(tmp_path / "train.csv", range(40))
    first = load(file, batch_size=1)
    next(iter(first))
    state = first.state_dict()

    moved = shutil.copytree(
        tmp_path, tmp_path / "moved", ignore=shutil.ignore_patterns("so*", ".*")
    )
    (resumed := load(moved / "train.csv")).load_state_dict(state)
    assert len(rows_of(resumed)) == 39
    file.write_text(file.read_text().replace("\n7.png", "\nmoved/7.png"))
    with pytest.raises(ValueError, match="the state is of a source with"):
        load(file).load_state_dict(state)
    with pytest.raises(ValueError, match="the state is of a source with"):
        load(fold(file, range(40), lambda n: n % 2)).load_state_dict(state)

    os.kill(pid(first), signal.SIGKILL)
    with pytest.raises(batchbus.Error, match="has come back with 40 samples"):
        list(first)


def test_a_loader_that_has_not_begun_never_moves_to_the_next_fold(tmp_path, monkeypatch):
    write_manifest(tmp_path, 4)
    regrouped, bereft = (load(fold(tmp_path / "train.csv", [0, 1])) for _ in range(2))
    fold(tmp_path / "train.csv", [2, 3])
    with monkeypatch.context() as job:  # As when a framework starts its ranks later.
        for name, value in {"RANK": 0, "WORLD_SIZE": 2, "MASTER_PORT": 1}.items():
            job.setenv(name, str(value))
        assert len(regrouped.sampler) == 1
    assert pid(regrouped) == pid(bereft)

    os.kill(pid(bereft), signal.SIGKILL)
    with pytest.raises(batchbus.Error, match=r"its source .* has changed since this loader"):
        list(bereft)


@pytest.mark.parametrize("kind", ["folder", "tar", "parquet"])
def test_a_checkpoint_of_another_fold_with_the_same_names_is_refused(tmp_path, kind):
    def write(name, labels):
        path = tmp_path / f"{name}.{kind}"
        if kind == "folder":
            put(path, {f"{label}/{n}.png": n for n, label in enumerate(labels)})
        elif kind == "tar":
            pairs = [(n, b"%d" % label) for n, label in enumerate(labels)]
            write_tar(path, [m for n, c in pairs for m in [(f"{n}.png", png(n)), (f"{n}.cls", c)]])
        else:
            pq.write_table(pa.table({"image": [png(0)] * 3, "label": labels}), path)
        return load(path, batch_size=1)

    next(iter(first := write("first", [0, 0, 1])))
    (copy := write("copy", [0, 0, 1])).load_state_dict(first.state_dict())
    assert len(rows_of(copy)) == 2
    with pytest.raises(ValueError, match="the state is of a source with"):
        write("other", [0, 1, 1]).load_state_dict(first.state_dict())


def test_each_seed_gives_its_own_data_whoever_has_used_the_stream_before(swatches):
    def run(torch_seed, **options):
        torch.manual_seed(torch_seed)
        with load(swatches.folder, "index", recipe="cifar-train", **options) as loader:
            epochs = [[part.tobytes() for batch in loader for part in batch] for _ in range(2)]
            servers.append(pid(loader))
        eventually(lambda: not any(each["consumers"] for each in streams()))
        return epochs

    servers = []
    first, second, again = run(1), run(2), run(1)
    assert len(set(servers)) == 1
    assert first == again
    assert first[0] not in (first[1], *second)
    stop(streams()[0]["name"])
    assert run(2) == second, "a new server gives the same"

    first, second, again = run(0, seed=1), run(0, seed=2), run(5, seed=1)
    assert first == again != second


def test_jobs_that_differ_only_in_torchs_seed_share_and_are_told_once(swatches):
    torch.manual_seed(1)
    first = load(swatches.folder, recipe="cifar-train")
    torch.manual_seed(2)
    with pytest.warns(UserWarning, match=r"torch.manual_seed\(2\) does not fix .* seed=") as caught:
        list(second := load(swatches.folder, recipe="cifar-train")), list(second)
    assert (len(caught), pid(second)) == (1, pid(first))
