"""A loader behaves in its host as it does in its job, and can be debugged."""

import collections
import ctypes
import dataclasses
import enum
import faulthandler
import functools
import os
import pathlib
import pickle
import time
import warnings

import pytest
import torch
from PIL import Image
from torch.utils import data

import batchbus
from batchbus._produce import host
from processes import stop

pytestmark = pytest.mark.usefixtures("stops_streams")


class Doing(data.Dataset):
    def __init__(self, action):
        self.action = action

    def __len__(self):
        return 8

    def __getitem__(self, index):
        if index == 7:
            self.action()
        return index


def shared(action, workers=0, **options):
    return batchbus.share(data.DataLoader(Doing(action), 4, num_workers=workers), **options)


@pytest.mark.parametrize("workers", [0, 1])
def test_what_a_dataset_prints_and_warns_reaches_the_job(workers, capsys):
    def talk():
        print("sample seven is dark")
        os.write(2, b"from a library in C\n")
        warnings.warn("a file is truncated", RuntimeWarning, stacklevel=1)

    with pytest.warns(RuntimeWarning, match="a file is truncated"):
        list(shared(talk, workers))
    output = capsys.readouterr()
    assert "sample seven is dark\n" in output.out
    assert "from a library in C\n" in output.err


@pytest.mark.parametrize("stop", [lambda: breakpoint(), lambda: __import__("pdb").set_trace()])
def test_a_breakpoint_in_a_host_says_how_to_debug(stop, monkeypatch):
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    with pytest.raises(batchbus.StreamFailed, match=r"reached a breakpoint.*BATCHBUS_OFF=1"):
        list(shared(stop, fingerprint="stops"))


def test_batchbus_off_gives_the_loader_itself(monkeypatch, sockets):
    monkeypatch.setenv("BATCHBUS_OFF", "1")
    own = data.DataLoader(range(4))
    assert batchbus.share(own) is own
    with pytest.warns(UserWarning, match="without its options"):
        batchbus.share(own, batch_size=2)
    assert not sockets.exists()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_segfault_names_the_sample_and_the_signal(workers):
    def crash():
        faulthandler.disable()  # That of pytest would write to the run's log.
        ctypes.string_at(0)

    with pytest.raises(batchbus.StreamFailed, match="died of SIGSEGV in sample 7"):
        list(shared(crash, workers))


def test_a_hang_names_the_sample():
    with pytest.raises(batchbus.StreamFailed, match="hangs in sample 7"):
        list(shared(lambda: time.sleep(100), stall_timeout=1))


def test_repr_tells_what_is_read_and_with_whom():
    first = shared(int)
    assert f'DataLoader of Doing, on stream "{first.stats()["name"]}", with no other' in repr(first)
    with shared(int):
        assert f"shared with pid {os.getpid()}" in repr(first)


def test_it_passes_for_the_loader_and_has_its_attributes():
    class Loader(data.DataLoader):
        def describe(self):
            return self.title

    own = Loader(range(6), 2)
    own.title = "digits"
    loader = batchbus.share(own)
    assert isinstance(loader, Loader)
    assert isinstance(loader, batchbus.Consumer)
    loader.title = "numbers"
    assert (loader.describe(), own.title, loader.sampler) == ("numbers", "numbers", own.sampler)
    twin = pickle.loads(pickle.dumps(batchbus.share(data.DataLoader(range(6), 2))))
    assert repr(list(twin)) == repr(list(own))


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass(frozen=True, slots=True)
class Boxes:
    corners: torch.Tensor
    colour: Colour


def test_a_batch_keeps_its_classes():
    class Padded:
        def __init__(self, rows):
            self.rows = torch.tensor(rows)

        def __repr__(self):
            return f"Padded({self.rows})"

    def collate(rows):
        groups = collections.defaultdict(list, a=rows)
        ordered = collections.OrderedDict(path=pathlib.Path("a/b"), shape=torch.Size(rows))
        return Padded(rows), Boxes(torch.ones(2), Colour.RED), groups, ordered, {1}

    own = data.DataLoader(range(4), 2, collate_fn=collate)
    loader = batchbus.share(own)
    assert repr(list(loader)) == repr(list(own))
    assert "not shared" not in repr(loader)


def test_pictures_and_unusual_keys_arrive():
    class Pictures(data.Dataset):
        def __getitem__(self, key):
            return Image.new("L", key[1], key[0])

    own = data.DataLoader(Pictures(), 2, sampler=[(5, (1, 2)), (9, (3, 1))], collate_fn=list)
    loader = batchbus.share(own)
    assert list(loader) == list(own)
    assert "not shared" not in repr(loader)


def test_a_batch_that_cannot_be_shared_is_made_in_the_job():
    def collate(rows):
        return torch.tensor(rows).to_sparse() if rows[0] == 4 else torch.tensor(rows)

    own = data.DataLoader(range(8), 2, collate_fn=collate)
    with pytest.warns(UserWarning, match="not shared, since batch is a sparse"):
        assert repr(list(batchbus.share(own))) == repr(list(own))


def test_hosts_that_seek_in_one_open_file_each_read_their_own_records(tmp_path):
    class Records(data.Dataset):
        def __init__(self, file, first):
            self.file, self.first = file, first

        def __len__(self):
            return 100

        def __getitem__(self, index):
            self.file.seek(self.first + index)
            time.sleep(0.001)
            return self.file.read(1)[0]

    (tmp_path / "records").write_bytes(bytes(range(200)))
    with open(tmp_path / "records", "rb", 0) as file:
        loaders = [batchbus.share(data.DataLoader(Records(file, n), 10), f"s{n}") for n in (0, 100)]
        pairs = torch.stack([torch.stack(pair) for pair in zip(*loaders, strict=True)])
        assert pairs.transpose(0, 1).flatten().tolist() == [*range(200)]
        assert file.tell() == 0


@pytest.mark.parametrize("workers", [0, 2])
def test_what_is_changed_in_place_as_it_is_read_does_not_pile_up(workers):
    def collate(rows):
        return [row.pop("label") for row in rows], [row["box"].div_(2).item() for row in rows]

    rows = [{"label": n, "box": torch.tensor(64.0)} for n in range(6)]
    loader = batchbus.share(data.DataLoader(rows, 3, num_workers=workers, collate_fn=collate))
    for _ in range(3):
        assert list(loader) == [([0, 1, 2], [32] * 3), ([3, 4, 5], [32] * 3)]


class Cached(data.Dataset):
    def __init__(self, folder):
        self.folder, self.cache = folder, {}

    def __len__(self):
        return 100

    def __getitem__(self, index):
        if index not in self.cache:
            self.cache[index] = int((self.folder / "labels" / str(index)).read_text()), time.time()
        return self.cache[index]


def test_a_cache_lasts_and_a_new_job_never_gets_what_is_stale_in_it(tmp_path):
    def labels(loader):
        return torch.cat([label for label, _ in loader]).tolist()

    (tmp_path / "labels").mkdir()
    for index in range(100):
        (tmp_path / f"labels/{index}").write_text("0")
    first = batchbus.share(data.DataLoader(Cached(tmp_path), 50))
    times = [[when.tolist() for _, when in first] for _ in range(4)]
    assert times[2] == times[3]
    (tmp_path / "labels/90").write_text("11")
    with pytest.warns(UserWarning, match="the file .*labels/90' has changed"):
        second = batchbus.share(data.DataLoader(Cached(tmp_path), 50), "Cached")
    assert labels(second)[90] == 11


def test_a_new_job_never_gets_what_is_stale_in_a_cached_function(tmp_path):
    def job():
        read = functools.cache(lambda index: int((tmp_path / "labels" / str(index)).read_text()))
        own = data.DataLoader(range(100), 100, collate_fn=lambda rows: [*map(read, rows)])
        return batchbus.share(own)

    (tmp_path / "labels").mkdir()
    for index in range(100):
        (tmp_path / f"labels/{index}").write_text("0")
    first = job()
    assert [batch[90] for _ in range(4) for batch in first] == [0] * 4
    (tmp_path / "labels/90").write_text("11")
    with pytest.warns(UserWarning, match="the file .*labels/90' has changed"):
        second = job()
    assert next(iter(second))[90] == 11


def test_a_stream_that_ends_before_its_host_has_connected_is_started_again(tmp_path, monkeypatch):
    """Another rank may attach to it and leave it in that moment."""
    run = host.run

    def run_late(name, *arguments):
        if not (tmp_path / "ended").exists():
            (tmp_path / "ended").touch()
            stop(name)
        run(name, *arguments)

    monkeypatch.setattr(host, "run", run_late)
    with batchbus.share(data.DataLoader(range(4), 4)) as loader:
        assert [batch.tolist() for batch in loader] == [[0, 1, 2, 3]]
    assert (tmp_path / "ended").exists()
