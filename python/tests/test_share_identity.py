"""Jobs share exactly when nothing that can affect a sample differs."""

import argparse
import dataclasses
import functools
import multiprocessing
import os
import random
import sys
import threading
import types
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils import data

import batchbus

pytestmark = [
    pytest.mark.usefixtures("stops_streams"),
    pytest.mark.filterwarnings("ignore:this loader gets a stream of its own"),
]

# Each defines `read`, which returns the number {n} from somewhere. {spare} never reaches a sample.
PLACES = {
    "constant": "read = lambda: {n}",
    "global": "N, LR = {n}, {spare}\ndef read(): return N",
    "closure": "read = (lambda n, lr: lambda: n)({n}, {spare})",
    "default": "def read(n={n}): return n",
    "partial": "read = functools.partial(lambda n, a: n.n, Namespace(n={n}, lr={spare}), a=0)",
    "class attribute": "class C: n, lr = {n}, {spare}\nread = lambda: C.n",
    "base class": "class B:\n def __call__(self): return {n}\nclass C(B): pass\nread = C()",
    "slots": "class C:\n __slots__ = 'n',\n def __call__(self): return self.n\n"
    "read = C(); read.n = {n}",
    "bound method": "class C:\n def get(self): return self.n\n"
    "c = C(); c.n, c.lr = {n}, {spare}; read = c.get",
    "property": "class C:\n n = property(lambda self: self._n)\n"
    "c = C(); c._n, c.lr = {n}, {spare}\nread = lambda: c.n",
    "namespace": "args = Namespace(n={n}, lr={spare})\nread = lambda: args.n",
    "nested dict": "cfg = {{'a': {{'n': {n}, 'lr': {spare}}}}}\nread = lambda: cfg['a']['n']",
    "dict get": "cfg = {{'n': {n}, 'lr': {spare}}}\nread = lambda: cfg.get('n', 0)",
    "computed key": "d = {{'n': {n}}}\nread = lambda: d[chr(110)]",
    "computed name": "x = Namespace(n={n})\nread = lambda: getattr(x, chr(110))",
    "unpacked": "y = Namespace(n={n})\nread = lambda: (lambda n: n)(**vars(y))",
    "alias": "args = Namespace(n={n}, lr={spare})\ndef read():\n own = args\n return own.n",
    "argument": "args = Namespace(n={n}, lr={spare})\ndef get(a, b): return b.n\n"
    "read = lambda: get(None, args)",
    "keyword": "k = Namespace(n={n}, lr={spare})\ndef by(a, b): return b.n\n"
    "read = lambda: by(b=k, a=0)",
    "type": "class A: pass\nclass B: pass\nt = Namespace(kind=[A, B][{n} - 1]())\n"
    "read = lambda: isinstance(t.kind, B)",
    "dataclass": "C = dataclasses.make_dataclass('C', ['n', 'lr'])\nc = C({n}, {spare})\n"
    "read = lambda: c.n",
    "module": "m = types.ModuleType('settings'); m.n, m.lr = {n}, {spare}\nread = lambda: m.n",
    "constructed": "class C:\n def __init__(self): self.n = {n}\nread = lambda: C().n",
    "decorated": "@torch.no_grad()\ndef read(): return {n}",
    "cached": "@functools.cache\ndef read(): return {n}",
    "array": "a = np.zeros(5000); a[3333] = {n}\nread = lambda: a[3333]",
    "parameter": "m = torch.nn.Linear(1, 1, False); m.weight.data.fill_({n})\n"
    "read = lambda: m.weight.item()",
    "long list": "rows = [('a', 0)] * 500; rows[333] = ('a', {n})\nread = lambda: rows[333][1]",
    "records": "class R: pass\nrows = [R() for _ in range(100)]; rows[77].n = {n}\n"
    "read = lambda: rows[77].n",
    "set": "s = {{{n}, -1}}\nread = lambda: max(s)",
    "frame": "f = pd.DataFrame({{'id': ['a', 'b'], 'n': [0, {n}]}})\nread = lambda: f.n.iloc[1]",
    "shared value": "v = multiprocessing.Value('i', {n})\nread = lambda: v.value",
    "variable": "os.environ['KNOB'] = '{n}'\nread = lambda: int(os.environ['KNOB'])",
    "file": "write(FOLDER / 'n.txt', '{n}')\n"
    "read = functools.cache(lambda: int((FOLDER / 'n.txt').read_text()))",
}
SEEDS = range(4)


class Reading(data.Dataset):
    def __init__(self, reads):
        self.reads = reads

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return torch.tensor([index, *(float(read()) for read in self.reads)])


class Wrapping(data.Dataset):
    def __init__(self, inner, reads):
        self.anything = {"inner": inner, "reads": tuple(reads)}

    def __len__(self):
        return len(self.anything["inner"])

    def __getitem__(self, index):
        more = [float(read()) for read in self.anything["reads"]]
        return torch.cat([self.anything["inner"][index], torch.tensor(more)])


def write(path, text):
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def generated(seed, folder, changed=None, spare=0):
    """Each place is in the loader of one seed: in its dataset, a wrapper or its collate_fn."""
    draws, reads = random.Random(seed), [[], [], []]
    for place in places_of(seed):
        space = {"__name__": "generated", "FOLDER": folder, "Namespace": argparse.Namespace}
        space |= {"np": np, "pd": pd, "write": write, "torch": torch, "types": types, "os": os}
        space |= {each.__name__: each for each in (dataclasses, functools, multiprocessing)}
        exec(PLACES[place].format(n=1 + (place == changed), spare=spare), space)
        draws.choice(reads).append(space["read"])
    dataset = Reading(reads[0])
    wrappers = [lambda x: data.Subset(x, range(len(x))), lambda x: data.ConcatDataset([x, x])]
    for wrap in draws.sample([*wrappers, lambda x: Wrapping(x, reads[1])], 3):
        dataset = wrap(dataset)

    def collate(rows, last=reads[2]):
        return torch.stack(rows).tolist(), [float(read()) for read in last]

    return data.DataLoader(dataset, 4, collate_fn=collate, num_workers=draws.randrange(2))


def places_of(seed):
    return random.Random(0).sample(sorted(PLACES), len(PLACES))[seed :: len(SEEDS)]


def stream_of(loader):
    return loader.stats()["name"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_job_that_differs_in_one_thing_anywhere_gets_its_own_data(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("KNOB", "0")
    with batchbus.share(generated(seed, tmp_path)) as first:
        usual = list(first)
        with batchbus.share(generated(seed, tmp_path, spare=5)) as alike:
            assert stream_of(alike) == stream_of(first)
        for place in places_of(seed):
            own = generated(seed, tmp_path, place)
            with batchbus.share(own) as second:
                assert stream_of(second) != stream_of(first), place
                assert list(second) == list(own) != usual, place


class Noisy(data.Dataset):
    def __init__(self, args, ids=range(8)):
        self.args, self.ids, self.log_dir = args, list(ids), args.log_dir
        self.lock, self.draws = threading.Lock(), np.random.default_rng()

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        with self.lock:
            return self.ids[index] + self.args.noise + 0 * self.draws.random()


def noisy(ids=range(8), **changes):
    args = argparse.Namespace(**{"lr": 0.1, "log_dir": "a", "noise": 0, "rank": 0} | changes)
    return data.DataLoader(Noisy(args, ids), 8)


def test_a_sweep_shares_unless_samples_read_what_it_varies_and_is_told_the_difference():
    def shared(**changes):
        return batchbus.share(noisy(**changes))

    with shared() as first:
        with warnings.catch_warnings(action="error"):
            assert stream_of(shared(lr=0.2, log_dir="b", rank=1)) == stream_of(first)
        with pytest.warns(UserWarning, match=r"dataset\.args\.noise: 0 there, 100 here") as told:
            other = shared(noise=100)
        assert len(told) == 1
        assert next(iter(other)).tolist() == [*range(100, 108)]
        with pytest.raises(batchbus.Error, match=f"several streams.*{stream_of(other)}"):
            batchbus.Consumer("Noisy")


def test_a_notice_shows_no_secret_and_neither_do_the_files_beside_the_socket(sockets):
    def shared(secret):
        url = f"https://store.invalid/a?signature={secret}"
        return batchbus.share(data.DataLoader(Reading([lambda: len(url + secret)])), "s")

    with shared("hunter2"), pytest.warns(UserWarning, match="url") as told, shared("hunter34"):
        texts = [path.read_text() for path in sockets.glob("*.identity")]
    assert len(texts) == 2
    assert "hunter" not in "".join([*texts, str(told[0].message)])


class Counting(data.Dataset):
    calls = 0

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.calls += 1
        return self.calls


class Circling(Counting):
    def __getitem__(self, index):
        position = self.calls
        self.calls = position + 1
        if self.calls > 4:
            self.calls = 0
        return position


class Recording(data.Dataset):
    def __init__(self):
        self.seen = []

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.seen.append(index)
        return index


def drawing_from(numbers):
    return Reading([lambda: next(numbers)])


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (Counting, "calls changes as samples are read"),
        (Circling, "calls changes as samples are read"),
        (Recording, "the script may read Recording.seen"),
        (lambda: drawing_from(iter(range(100))), "numbers is a range_iterator"),
        (lambda: Reading([lambda: eval("1")]), r"calls eval\(\)"),
    ],
)
def test_a_loader_that_cannot_be_compared_runs_in_its_job(make, why, sockets):
    with pytest.warns(UserWarning, match=f"not shared, since .*{why}.*fingerprint=") as told:
        loader = batchbus.share(data.DataLoader(make(), 2))
    own = data.DataLoader(make(), 2)
    assert repr([*loader, *loader]) == repr([*own, *own])
    assert (len(told), list(sockets.glob("*.sock"))) == (1, [])
    assert "not shared" in repr(loader)


def test_a_fingerprint_stands_for_the_loader_until_the_script_changes_it():
    first, second = (batchbus.share(noisy(noise=n), fingerprint="v1") for n in (0, 100))
    assert stream_of(first) == stream_of(second)
    assert stream_of(batchbus.share(noisy(), fingerprint="v2")) != stream_of(first)
    second.dataset.args.noise = 200
    assert next(iter(second)).tolist() == [*range(200, 208)]


def test_an_edited_cell_gets_its_new_code_at_once():
    cell = types.ModuleType("cell")
    for value in 1, 2:
        exec(f"def read(): return {value}", vars(cell))
        cell.loader = batchbus.share(data.DataLoader(Reading([cell.read]), 6), "train")
        assert next(iter(cell.loader))[:, 1].tolist() == [value] * 6


def test_the_same_relative_path_in_another_folder_is_other_data(tmp_path, monkeypatch):
    def read(name="n"):
        with open(f"numbers/{name}.txt") as file:
            return int(file.read())

    loaders = []
    for number in range(2):
        (tmp_path / f"{number}/numbers").mkdir(parents=True)
        (tmp_path / f"{number}/numbers/n.txt").write_text(str(number))
        monkeypatch.chdir(tmp_path / str(number))
        loaders.append(batchbus.share(data.DataLoader(Reading([read]), 6)))
        assert next(iter(loaders[-1]))[0, 1] == number


def test_a_setting_in_an_installed_package_counts(tmp_path, monkeypatch):
    package = tmp_path / "site-packages/ours"
    package.mkdir(parents=True)
    (package / "config.py").write_text("SIZES = {'image': 1}")
    (package / "__init__.py").write_text(
        "from ours import config\ndef size(): return config.SIZES['image']\nread = lambda: size()"
    )
    monkeypatch.syspath_prepend(package.parent)
    ours = __import__("ours")
    try:
        loader = batchbus.share(data.DataLoader(Reading([ours.read]), 6))
        ours.config.SIZES["image"] = 2
        assert next(iter(loader))[0, 1] == 2
    finally:
        del sys.modules["ours"], sys.modules["ours.config"]


def test_packages_installed_into_a_folder_on_the_path_are_libraries(script, tmp_path):
    """Clusters keep PyTorch in such folders. As the user's code, it is too much to compare."""
    folder = tmp_path / "packages"
    folder.mkdir()
    for part in Path(torch.__file__).parents[1].glob("torch*"):
        (folder / part.name).symlink_to(part)
    (folder / "mine.py").write_text("SCALE = 1\ndef collate(rows): return [SCALE * sum(rows)]")
    job = f"""
        import sys
        sys.path.insert(0, {str(folder)!r})
        import batchbus, mine, torch.utils.data as data
        assert data.__file__.startswith(sys.path[0])
        loader = batchbus.share(data.DataLoader(range(4), 4, True, collate_fn=mine.collate))
        first = list(loader)
        mine.SCALE = 2
        print([*first, *loader, int(loader.stats()["prepared"] > 0)])
    """
    assert script(job).result() == [[6], [12], 1]
