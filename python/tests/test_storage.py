"""Buckets and web servers, also when they stall, cut and refuse."""

import concurrent.futures
import contextlib
import os
import socket
import time

import boto3
import pytest

import batchbus
from processes import Child, cli, eventually
from sources import PLAIN, consumer, counters, png, read, rows_of, write_manifest, write_shards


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
    [(503, "after trying for 1 s: the server answers 503"), (403, "answers 403. Check the URL")],
)
def test_a_store_that_stays_down_fails_the_stream_and_shows_no_secret(serve, store, fault, words):
    write_manifest(store.folder, 1)
    (store.folder / "all.csv").write_text(f"url\n{store.url}/0.png?signature=SECRET\n")
    store.faults["0.png"] = [fault] * 1000
    server = serve(store.folder / "all.csv", *PLAIN, "--stall-timeout", "1s")
    with pytest.raises(batchbus.StreamFailed, match=words):
        read()
    assert (server.wait(), "SECRET" in server.output) == (1, False)
    assert len(store.faults["0.png"]) > 980  # It backed off.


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
