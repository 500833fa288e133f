"""Buckets and web servers, also when they stall, cut and refuse."""

import concurrent.futures
import contextlib
import email.utils
import itertools
import os
import socket
import subprocess
import sys
import time

import boto3
import pytest

import batchbus
from processes import LAUNCHER, Child, cli, eventually
from sources import PLAIN, consumer, counters, png, read, rows_of, write_manifest, write_shards
from store import Store


@pytest.fixture
def aws(monkeypatch, tmp_path):
    def point_at(url):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        settings = {
            "ENDPOINT_URL": url,
            "ACCESS_KEY_ID": "tester",
            "SECRET_ACCESS_KEY": "only-for-tests",
        }
        settings |= dict.fromkeys(
            ["CONFIG_FILE", "SHARED_CREDENTIALS_FILE"], str(tmp_path / "none")
        )
        for name, value in (settings | {"EC2_METADATA_DISABLED": "true"}).items():
            monkeypatch.setenv("AWS_" + name, value)

    return point_at


@pytest.fixture
def minio(aws, children, tmp_path):
    if not os.environ.get("MINIO"):
        pytest.skip("MinIO was not found, and no conda client could fetch it")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = {
        "MINIO_ROOT_USER": "tester",
        "MINIO_ROOT_PASSWORD": "only-for-tests",
        "HOME": str(tmp_path),
    }
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    command = [os.environ["MINIO"], "server", tmp_path / "minio", "--address", f"127.0.0.1:{port}"]
    children.append(server := Child(command, tmp_path / "minio.log", env=env))
    eventually(lambda: "API:" in server.output)
    aws(f"http://127.0.0.1:{port}")
    client = boto3.Session(region_name="us-east-1").client("s3")
    client.create_bucket(Bucket="data")
    return lambda key, content: client.put_object(Bucket="data", Key=key, Body=content)


@pytest.mark.usefixtures("stops_streams")
def test_load_shares_a_bucket_until_an_object_in_it_changes(minio):
    def load():
        options = {"dtype": "uint8", "framework": "numpy", "fields": ("image", "path")}
        return batchbus.load("s3://data/train", "cifar-eval", 9, **options)

    minio("train/cat/a.png", png(0))
    first = load()
    minio("train/notes.txt", b"no sample")
    assert load().stats()["pid"] == first.stats()["pid"]
    minio("train/dog/b.png", png(1))
    with pytest.warns(UserWarning, match="source: an earlier version there"):
        assert rows_of(load()) == [(0, "cat/a.png"), (1, "dog/b.png")]
    assert rows_of(first) == [(0, "cat/a.png")]


def test_the_splits_in_a_bucket_stay_apart_and_share_their_labels(serve, minio):
    for number, key in enumerate(["train/cat/a.png", "train/dog/a.png", "val/dog/a.png"]):
        minio(key, png(number))
    assert "train and val" in cli("check", "s3://data").stderr
    serve("s3://data/val", *PLAIN)
    assert read("label") == [(2, 1)]


def test_a_folder_of_images_in_a_bucket_gives_its_boxes(serve, minio):
    for number, split in enumerate(["train", "val"]):
        minio(f"a/images/{split}/0.png", png(number))
        minio(f"a/labels/{split}/0.txt", b"%d .5 .5 1 1" % number)
    serve("s3://data/a/images/val", *PLAIN)
    with batchbus.Consumer("s", framework="numpy") as loader:
        assert [targets[0]["labels"].tolist() for _, targets in loader] == [[2]]


def test_a_bucket_of_over_a_thousand_keys_is_a_folder_or_shards(serve, minio, tmp_path):
    keys = [f"train/{'cat' if n < 600 else 'dög+ 1'}/{n:04}.png" for n in range(1050)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(minio, keys, map(png, range(1050))))
    minio("train/cat/._junk.png", b""), minio("train-not/cat/0.png", png(0))
    write_shards(tmp_path, 3, 5)
    for shard in tmp_path.glob("*.tar"):
        minio(f"shards/{shard.name}", shard.read_bytes())

    server = serve("s3://data/train", *PLAIN)
    assert read("label") == [(n, int(n >= 600)) for n in range(1050)]
    server.kill()
    minio(keys[3], png(2000))
    serve("s3://data/train/", *PLAIN)
    assert read() == [0, 1, 2, 2000, *range(4, 1050)]
    assert (counters()["raw_hits"], counters()["raw_misses"]) == (1049, 1)

    serve("s3://data/shards/part-*[02].tar", *PLAIN, name="shards")
    assert read(name="shards") == [*range(5), *range(10, 15)]
    assert "does not exist" in cli("serve", "s3://other/train").stderr
    wrong = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "S3 answers 403" in cli("serve", "s3://data/train", env=wrong).stderr


@pytest.mark.parametrize("kind", ["http", "http without ranges", "s3"])
def test_a_store_that_refuses_cuts_and_stalls_loses_nothing(serve, store, aws, kind):
    (folder := store.folder / "data").mkdir()
    write_manifest(folder, 8, weight=10_000)
    (folder / "7.png").unlink()
    store.has_ranges = kind != "http without ranges"
    store.faults |= {
        "data/0.png": [503, 429, 500 if kind == "s3" else 522],
        "data/1.png": ["cut", 503, "cut"],
    }
    store.faults |= {"data/2.png": ["stall"], "data/all.csv": [503, None, None, "cut"]}
    store.faults |= {"data/4.png": ["drip"], "data/5.png": ["drip headers"]}
    store.faults["data/3.png"] = [
        "cut",
        lambda: (folder / "3.png").write_bytes(png(33, 10_000)) and None,
    ]
    aws(store.url)
    serve(f"{'s3:/' if kind == 's3' else store.url}/data/all.csv", *PLAIN, "--stall-timeout", "6s")
    with pytest.warns(batchbus.SkippedSampleWarning, match="7.png: .* answers 404"):
        assert read() == [0, 1, 2, 33, 4, 5, 6]
    assert not any(store.faults.values())
    starts = [start for name, start, _ in store.requests if name == "data/1.png"]
    assert not store.has_ranges or 0 == starts[0] < starts[1] < starts[2]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (503, "after trying for 1 s: the server answers 503"),
        (403, "answers 403. Check the URL"),
        ("drip", "after trying for 1 s: it sends under 1.0 KiB a second"),
        ("drip headers", "after trying for 1 s: its headers do not arrive in time"),
        ((429, {"Retry-After": 3600}), "It asks to wait 3600 s in all, and the limit is 900 s"),
    ],
)
def test_a_store_that_stays_down_fails_the_stream_and_shows_no_secret(serve, store, fault, words):
    write_manifest(store.folder, 1, weight=1000)
    (store.folder / "all.csv").write_text(f"url\n{store.url}/0.png?signature=SECRET\n")
    store.faults["0.png"] = [fault] * 1000
    server = serve(store.folder / "all.csv", *PLAIN, "--stall-timeout", "1s")
    with pytest.raises(batchbus.StreamFailed, match=words):
        read()
    assert (server.wait(), "SECRET" in server.output) == (1, False)
    assert len(store.faults["0.png"]) > 980  # It backed off.


def test_a_store_that_asks_for_a_pause_gets_it_and_nobody_gives_up(serve, store):
    write_manifest(store.folder, 2)
    times = []

    def refuse(as_date):
        times.append(time.monotonic())
        later = email.utils.formatdate(time.time() + 3, usegmt=True)
        return (503, {"Retry-After": later}) if as_date else (429, {"Retry-After": 2})

    store.faults["1.png"] = [
        lambda: refuse(False),
        lambda: refuse(True),
        lambda: refuse(0) and None,
    ]
    serve(store.url + "/all.csv", *PLAIN, "--stall-timeout", "1s")
    with pytest.warns(UserWarning, match="waiting 2 s for .*/1.png, as its store asks"):
        assert read(timeout=2) == [0, 1]
    assert [later - earlier >= 2 for earlier, later in itertools.pairwise(times)] == [True, True]


def test_a_shard_that_changes_is_never_mixed_with_its_old_index(serve, store):
    write_shards(store.folder, 1, 5)
    servers = [
        serve(f"{root}/part-00.tar", *PLAIN, "--cache=off", name=name)
        for name, root in (("a", store.url), ("b", store.folder))
    ]
    write_shards(store.folder, 1, 6)
    for server in servers:
        with pytest.raises(batchbus.StreamFailed, match="has changed since it was listed"):
            read(name=server.name)
    serve(f"{store.url}/part-00.tar", *PLAIN)
    assert read() == [*range(6)]


def test_fetching_is_concurrent_whatever_the_threads(serve, store):
    write_manifest(store.folder, 200)
    serve(store.url + "/all.csv", *PLAIN, "--threads", 1, "--fetchers", 20)
    store.delay_s = 0.3
    with consumer() as loader:
        assert rows_of(loader) == rows_of(loader) == [*range(200)]
    assert store.most_active == 20
    assert sum(name.endswith("png") for name, _, _ in store.requests) == 200


def test_a_remote_manifest_names_no_local_file(serve, store, tmp_path):
    write_manifest(store.folder, 1)
    (tmp_path / "private.png").write_bytes(png(99))
    (store.folder / "all.csv").write_text(f"path\n0.png\n{tmp_path}/private.png\n../private.png\n")
    serve(store.url + "/all.csv", *PLAIN)
    with pytest.warns(batchbus.SkippedSampleWarning, match="404"):
        assert read() == [0]


def test_a_consumer_waits_through_a_long_listing(serve, store, sockets):
    write_manifest(store.folder, 3)
    store.faults["all.csv"] = [lambda: time.sleep(6)]
    serve(store.url + "/all.csv", *PLAIN, wait=False)
    eventually((sockets / "s.sock").exists)
    assert "is still listing its source" in cli("ls").stderr
    assert read(timeout=2) == [0, 1, 2]


def test_in_a_crawl_dead_hosts_and_refusals_are_bad_samples(serve, store):
    write_manifest(store.folder, 3)
    store.faults |= {"0.png": [(308, "/2.png")], "1.png": [403]}
    with contextlib.ExitStack() as stack:
        closed = [stack.enter_context(socket.socket()) for _ in range(3)]
        for each in closed:
            each.bind(("127.0.0.1", 0))
        hosts = [store.url] + [f"http://127.0.0.1:{each.getsockname()[1]}" for each in closed]
        urls = [f"{host}/{n}.png" for host in hosts for n in range(2)]
        (store.folder / "all.csv").write_text("\n".join(["url", *urls]))
        serve(store.folder / "all.csv", *PLAIN, "--stall-timeout", "1s")
        with pytest.warns(batchbus.SkippedSampleWarning) as caught:
            assert read() == [2]
    assert len(caught) == 7


def test_in_a_crawl_the_samples_of_a_host_come_back_with_it(serve, store, children):
    write_manifest(store.folder, 5)
    hosts = [store, Store(store.folder), Store(store.folder)]
    children += hosts[1:]
    hosts[1].faults["1.png"] = [503] * 1000
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        urls = [host.url for host in hosts] + [f"http://127.0.0.1:{port}"] * 2
        rows = [f"{url}/{n}.png" for n, url in enumerate(urls)]
        (store.folder / "all.csv").write_text("\n".join(["url", *rows]))
        server = serve(store.folder / "all.csv", *PLAIN, "--stall-timeout", "1s")
        loader = batchbus.Consumer("s", 1, framework="numpy", fields=("image",))
        with pytest.warns(batchbus.SkippedSampleWarning):
            assert (rows_of(loader), len(loader)) == ([0, 2], 2)
    children.append(Store(store.folder, port=port))
    hosts[1].faults.clear()
    eventually(lambda: server.status()["skipped"] == 0)
    with loader:
        eventually(lambda: rows_of(loader) == [*range(5)])  # Some batches were made ahead.
        assert len(loader) == 5


@pytest.mark.usefixtures("stops_streams")
def test_a_folder_with_brackets_or_braces_in_its_name_is_no_pattern(tmp_path, monkeypatch):
    (folder := tmp_path / "run {a,b}/set [1]").mkdir(parents=True)
    (other := tmp_path / "run {a,b}/set 1").mkdir()
    write_shards(folder, 3, 2)
    write_shards(other, 3, 1)
    monkeypatch.chdir(folder)
    parts = ["part-0[0].tar", f"{folder}/part-{{01..01}}.tar", "../set [1]/*2.tar"]
    options = {"dtype": "uint8", "framework": "numpy", "fields": ("image",)}
    with batchbus.load(parts, "cifar-eval", 9, **options) as loader:
        assert rows_of(loader) == [*range(6)]


JOB = """
import batchbus, sys
try:
    loader = batchbus.load(".", sys.argv[1], 9, threads=1, framework="numpy")
    print(sum(len(images) for images, _ in loader))
except batchbus.Error as error:
    print(error)
"""


def run_under(limit, *command, **options):
    shell = ["sh", "-c", f'ulimit {limit} && exec "$@"', "sh", *map(str, command)]
    return subprocess.run(shell, capture_output=True, text=True, timeout=60, check=False, **options)


@pytest.mark.users_jvm
@pytest.mark.usefixtures("stops_streams")
def test_load_works_in_an_ascii_locale_and_under_low_limits(tmp_path):
    (folder := tmp_path / "données/cat").mkdir(parents=True)
    (folder / "0.png").write_bytes(png(0))
    recipe = tmp_path / "réglage.toml"
    recipe.write_text('# Réglé\nversion = 1\nimage.steps = [{step = "Resize", size = [4, 4]}]')
    env = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    job = [sys.executable, "-c", JOB, recipe]
    result = run_under("-n 128 && ulimit -v 3000000", *job, cwd=folder.parent, env=env)
    assert result.stdout == "1\n", result.stderr
    result = run_under("-v 1500000", *job, cwd=tmp_path, env=env)
    assert result.stdout.endswith("needs 2 GiB or more. Raise ulimit -v\n")


def test_limits_that_are_too_low_are_named_and_make_no_bad_samples(store):
    result = run_under("-n 40", LAUNCHER, "ls")
    assert result.stderr == (
        "error: only 40 files may be open, and Batchbus needs 128. Raise ulimit -n\n"
    )
    write_manifest(store.folder, 300)
    store.faults |= {f"{n}.png": ["stall"] * 9 for n in range(300)}
    options = ["--fetchers", 300, "--stall-timeout", "1s", "--cache=off"]
    server = ["serve", store.url + "/all.csv", *PLAIN, "--name=s", *options]
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        ended = pool.submit(run_under, "-n 128", LAUNCHER, *server)
        with pytest.raises(batchbus.StreamFailed, match=r"the limit is 128\. Raise ulimit -n"):
            read(timeout=40)
    assert "\tat " not in ended.result().stderr
