"""hf:// against a stand-in for the Hub, which the Hub's own client reads too."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import batchbus
from hub import Hub
from processes import cli
from sources import PLAIN, png, read, rows_of, write_shards

PETS = "hf://datasets/acme/pets"

ORACLE = """
import hashlib, json, sys
from huggingface_hub import HfFileSystem
hub = HfFileSystem()
found = [sorted(hub.glob(pattern)) for pattern in sys.argv[1:]]
print(json.dumps([[hub.cat_file(name).hex() for name in names] for names in found]))
"""


@pytest.fixture
def hubs(children, monkeypatch, tmp_path):
    """Starts a Hub, and makes it the only one that this test's processes can find."""
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    for name in ("TELEMETRY", "XET", "UPDATE_CHECK"):
        monkeypatch.setenv("HF_HUB_DISABLE_" + name, "1")

    def start():
        children.append(hub := Hub())
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        return hub

    return start


@pytest.fixture
def hub(hubs):
    return hubs()


def parquet(numbers, weight=0):
    images = [{"bytes": png(n, weight), "path": None} for n in numbers]
    pq.write_table(pa.table({"image": images, "label": numbers}), file := io.BytesIO(), 1)
    return file.getvalue()


def load(source, **options):
    options |= {"dtype": "uint8", "framework": "numpy", "fields": ("image", "label")}
    return batchbus.load(source, "cifar-eval", 50, **options)


def test_patterns_and_revisions_name_the_files_that_the_hubs_own_client_reads(hub, serve):
    first = hub.commit({"data/train-0.parquet": parquet([1])})
    files = {f"data/train-{n}.parquet": parquet([10 + n]) for n in range(7)}
    files |= {"data/test-0.parquet": parquet([20]), "README.md": b"Pets"}
    hub.commit(files | {"set [1]/é #1+%41/a.parquet": parquet([21])})
    hub.commit({"default/train/0000.parquet": parquet([30])}, "refs/convert/parquet")
    hub.commit({"a.parquet": parquet([31])}, "refs/pr/7")
    hub.commit({"a.parquet": parquet([32])}, "try/v1+2")
    ours = {
        "/data/train-*.parquet": "",
        f"@{first}/**/*.parquet": "",
        "/set [1]/*/*.parquet": "/set [[]1]/*/*.parquet",
        "@~parquet/default/train/0000.parquet": "@refs/convert/parquet/default/train/*",
        "@refs%2Fconvert%2Fparquet/**/*.parquet": "",
        "@refs/pr/7/a.parquet": "",
        "@try%2Fv1+2/*.parquet": "",
        "/data/train-{0..2}.parquet": "/data/train-[0-2].parquet",
    }
    command = [sys.executable, "-c", ORACLE, *(PETS + (ours[own] or own) for own in ours)]
    found = json.loads(subprocess.run(command, stdout=-1, timeout=60, check=True).stdout)
    tables = [pq.read_table(io.BytesIO(bytes.fromhex(each))) for part in found for each in part]
    expected = [label for table in tables for label in table["label"].to_pylist()]
    assert expected == [*range(10, 17), 1, 21, 30, 30, 31, 32, 10, 11, 12]

    renamed = "hf://datasets/acme/animals/data/test-0.parquet"
    serve("::".join([*(PETS + own for own in ours), renamed]), *PLAIN, "--no-shuffle")
    assert read("label") == [(n, n) for n in [*expected, 20]]


def test_a_stream_keeps_its_commit_resolves_each_file_once_and_waits_when_told(
    hub, serve, tmp_path
):
    write_shards(tmp_path, 2, 40, weight=3000)
    hub.commit({f"shards/{path.name}": path.read_bytes() for path in tmp_path.glob("*.tar")})
    hub.limits = [("tree", 1), ("resolve", 1)]
    options = ["--cache=off", "--shuffle-window=1M", "--stall-timeout=900ms"]
    server = serve(PETS + "/shards/*.tar", *PLAIN, *options)
    assert "Its rate limits are higher with HF_TOKEN" in server.output
    assert (hub.limits, hub.too_early) == ([], 2)

    hub.commit({"shards/part-00.tar": b"another"})
    hub.requests.clear(), hub.files_server.requests.clear()
    hub.signature += 1
    assert read() == [*range(80)]
    assert (len(hub.requests), hub.count("/resolve/")) == (2, 2)
    assert len(hub.files_server.requests) > 10


@pytest.mark.usefixtures("stops_streams")
def test_load_shares_only_the_same_commit_of_the_same_hub(hubs, tmp_path):
    source = PETS + "/all.csv"
    files = {"all.csv": b"path,label\nimages/a.png,1\nimages/gone.png,2\n", "images/a.png": png(1)}
    hub = hubs()
    hub.commit(files)
    first = load(source)
    with pytest.warns(batchbus.SkippedSampleWarning, match="no such file"):
        assert rows_of(first) == [(1, 1)]
    assert load(source).stats()["pid"] == first.stats()["pid"]
    hub.commit(files | {"images/gone.png": png(2)})
    with pytest.warns(UserWarning, match="an earlier version there"):
        newer = load(source)
    assert (rows_of(newer), rows_of(first)) == ([(1, 1), (2, 2)], [(1, 1)])

    other = hubs()
    other.commit(files | {"images/a.png": png(3), "images/gone.png": png(4)})
    with pytest.warns(UserWarning, match=f"HF_ENDPOINT: {hub.url} there, {other.url} here"):
        assert rows_of(load(source)) == [(3, 1), (4, 2)]
    assert len(list(tmp_path.glob(".cache/batchbus-data-1/*"))) == 2


@pytest.mark.usefixtures("stops_streams")
def test_the_saved_token_opens_a_private_dataset_and_goes_nowhere_else(hub, tmp_path, monkeypatch):
    hub.access = "private"
    files = {f"val/{'dog' if n < 15 else 'emu'}/{n:02}.png": png(n) for n in range(30)}
    hub.commit(files | {f"train/{name}/0.png": png(99) for name in ("cat", "dog", "emu")})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HOME", "login")
    Path("login").mkdir(), Path("login/token").write_text(hub.token + "\n")
    with pytest.raises(batchbus.Error, match="train and val"):
        load(PETS)
    with pytest.warns(UserWarning, match="no images for 1 class"):
        loader = load(PETS + "/val")
    with loader:  # It has the labels of train.
        assert rows_of(loader) == [(n, 1 + n // 15) for n in range(30)]
        stats = loader.stats()
    assert {given for _, given in hub.requests} == {f"Bearer {hub.token}"}
    assert {given for _, given in hub.files_server.requests} == {None}
    kept = [path.read_bytes() for path in tmp_path.glob(".cache/**/*") if path.is_file()]
    shown = [repr(stats).encode(), Path(f"/proc/{stats['pid']}/cmdline").read_bytes()]
    assert kept
    assert not [each for each in kept + shown if hub.token.encode() in each]


@pytest.mark.parametrize(
    ("access", "token", "name", "words"),
    [
        ("private", "", "", "does not exist, or is private. Check the name, and set HF_TOKEN"),
        ("private", "hf_Stranger", "", "Check the name, and that your token may read it"),
        ("gated", "hf_Stranger", "", "is gated. Accept its terms at http://127.0.0.1:"),
        ("public", "hf_Revoked", "", "does not accept your token"),
        ("public", "hf_Two\nLines", "", "holds a space or an unusual character"),
        ("public", "", "@v9", 'acme/pets has no revision "v9"'),
        ("public", "", "@", "Write hf://datasets/OWNER/NAME"),
    ],
)
def test_a_refusal_names_its_remedy_and_no_token(hub, access, token, name, words):
    hub.access = access
    hub.commit({"a.parquet": parquet([0])})
    result = cli("check", f"{PETS}{name}/a.parquet", env=os.environ | {"HF_TOKEN": token})
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr
    assert "hf_" not in result.stdout + result.stderr
