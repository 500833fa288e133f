"""What happens on the lab's cluster. Each scene returns what it saw, for a test to judge."""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ray

import batchbus
import batchbus.ray
import lab
from pictures import noise, save
from processes import cli, eventually
from store import Store

COUNT = 960


def start_store():
    folder = Path("store").resolve()
    paths = [save(noise(32, 32, number), folder / f"{number}.png") for number in range(COUNT)]
    (folder / "all.csv").write_text("path\n" + "".join(f"{path.name}\n" for path in paths))
    return Store(folder, lab.HEAD)


def numbers_of(batches):
    return [number for batch in batches for number in batch[0].tolist()]


def remote_workers():
    """A worker's node dies in the second epoch, and another's link is cut in the third."""
    first, second, spare = lab.start_cluster([1, 1, 1])
    store = start_store()
    loader = batchbus.load(
        f"{store.url}/all.csv",
        "cifar-train",
        16,
        cache="off",
        fetchers=8,
        threads=1,
        listen=batchbus.ray.address(7070),
        framework="numpy",
        fields=("index",),
    )
    store.delay_s = 0.03

    def counters():
        return json.loads(cli("ls", "--json").stdout)[0]["counters"]

    def working():
        return [
            node
            for node in (first, second, spare)
            if node not in lost and node.runs("--until-input-ends")
        ]

    lost, epochs, seen = [], [], []
    with batchbus.ray.Workers(loader, 2) as workers:
        workers.wait(90)
        for harm in (None, lab.Node.kill, lambda node: node.set_link("down"), None):
            victim = working()[0]
            batches = iter(loader)
            start = [next(batches) for _ in range(10)]
            rest = ThreadPoolExecutor(1).submit(list, batches)
            if harm:
                store.delay_s = 2  # So that the victim is surely in the middle of a block.
                time.sleep(0.2)
                eventually(lambda host=victim.host: host in store.active)
                harm(victim)
                lost.append(victim)
                store.delay_s = 0.03
            epochs.append(sorted(numbers_of([*start, *rest.result()])))
            seen.append(counters())
            if harm is lab.Node.kill:
                eventually(lambda: len(working()) == 2)  # Ray has put it on the free node.
                workers.wait(90)
    return {"epochs": epochs, "counters": seen}


def _trial(config):
    from ray import tune

    loader = batchbus.load(
        config["source"], "cifar-train", 32, threads=1, framework="numpy", fields=("index",)
    )
    for _ in range(config["epochs"]):
        numbers = numbers_of(batch for batch in loader if not time.sleep(0.02))
        (stream,) = json.loads(cli("ls", "--json").stdout)
        sight = {
            "host": ray.util.get_node_ip_address(),
            "server": stream["pid"],
            "trial": config["score"],
            "whole": sorted(numbers) == list(range(COUNT)),
        }
        with open(config["log"], "a") as log:
            print(json.dumps(sight), file=log)
        tune.report({"score": config["score"]})


def sweep():
    """ASHA stops trials, among them those that started the streams, and a node dies."""
    from ray import tune

    nodes = lab.start_cluster([2, 2, 2])
    store, log = start_store(), Path("log").resolve()
    log.touch()

    def kill_a_node():
        while log.read_text().count(nodes[2].host) < 2:
            time.sleep(0.1)
        nodes[2].kill()

    threading.Thread(target=kill_a_node, daemon=True).start()
    results = tune.Tuner(
        _trial,
        param_space={
            "score": tune.grid_search([3, 1, 2, 7, 4, 0, 8, 5]),
            "source": f"{store.url}/all.csv",
            "epochs": 12,
            "log": str(log),
        },
        tune_config=tune.TuneConfig(
            metric="score",
            mode="max",
            scheduler=tune.schedulers.ASHAScheduler(max_t=12, grace_period=3, reduction_factor=2),
        ),
        run_config=tune.RunConfig(verbose=0, failure_config=tune.FailureConfig(max_failures=2)),
    ).fit()
    return {
        "sights": [json.loads(line) for line in log.read_text().splitlines()],
        "errors": results.num_errors,
        "epochs": [result.metrics["training_iteration"] for result in results],
    }


def _rank(config):
    import torch
    import torch.distributed as dist

    hosts = [None] * dist.get_world_size()
    dist.all_gather_object(hosts, batchbus.ray.address(config["port"]))
    loader = batchbus.load(
        config["source"],
        "cifar-train",
        32,
        threads=1,
        peers=hosts,
        locality=config["locality"],
        cache_in="memory",
        fields=("index", "image", "padding"),
    )
    model = ray.train.torch.prepare_model(torch.nn.Linear(3 * 32 * 32, 1))
    epochs = []
    for _ in range(config["epochs"]):
        epochs.append([])
        for numbers, images, padding in loader:
            model(images.flatten(1)).sum().backward()
            epochs[-1].append(numbers[~padding].tolist())
    stream = next(each for each in json.loads(cli("ls", "--json").stdout) if each["consumers"])
    Path(config["out"], f"{config['port']}-{dist.get_rank()}.json").write_text(
        json.dumps(
            {"epochs": epochs, "counters": stream["counters"], "prepared": stream["prepared"]}
        )
    )
    dist.barrier()


def training():
    """One job under Ray Train on a partitioned cache, with locality and without."""
    import ray.train.torch

    lab.start_cluster([1, 1, 1], head_cpus=0)
    store, runs = start_store(), []
    for port, locality in ((7070, False), (7071, True)):
        store.requests.clear()
        config = {
            "source": f"{store.url}/all.csv",
            "port": port,
            "locality": locality,
            "epochs": 10,
            "out": os.getcwd(),
        }
        ray.train.torch.TorchTrainer(
            _rank, train_loop_config=config, scaling_config=ray.train.ScalingConfig(num_workers=3)
        ).fit()
        ranks = [json.loads(Path(f"{port}-{rank}.json").read_text()) for rank in range(3)]
        reads = sum(name.endswith(".png") for name, _, _ in store.requests)
        runs.append({"ranks": ranks, "reads": reads})
    return {"runs": runs, "bytes": sum(path.stat().st_size for path in store.folder.glob("*.png"))}


@ray.remote(num_cpus=0)
class _Reader:
    def __init__(self, source, peers):
        self._loader = batchbus.load(
            source, "cifar-train", 16, threads=1, peers=peers, framework="numpy", fields=("index",)
        )
        self._batches = iter(())

    def begin(self):
        self._batches = iter(self._loader)
        return numbers_of(next(self._batches) for _ in range(5))

    def finish(self):
        return numbers_of(self._batches)


def lost_peers():
    """Each node reads whole epochs. One dies in the second, and a link is cut in the third."""
    nodes = lab.start_cluster([1, 1, 1])
    store, peers = start_store(), [f"{node.host}:7070" for node in nodes]
    readers = [
        _Reader.options(resources={node.name: 1}).remote(f"{store.url}/all.csv", peers)
        for node in nodes
    ]
    epochs, reads = [], []
    for harm in (lambda: None, nodes[2].kill, lambda: nodes[1].set_link("down")):
        start = ray.get([reader.begin.remote() for reader in (readers[:1] if epochs else readers)])[
            0
        ]
        harm()
        epochs.append(sorted(start + ray.get(readers[0].finish.remote())))
        reads.append(sum(name.endswith(".png") for name, _, _ in store.requests))
    return {"epochs": epochs, "reads": reads}


if __name__ == "__main__":
    Path("result.json").write_text(json.dumps(globals()[sys.argv[1]]()))
    os._exit(0)  # Ray would try to say goodbye to dead nodes.
