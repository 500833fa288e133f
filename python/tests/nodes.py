"""Several nodes of one job, played by streams on this machine."""

import socket

import numpy as np

import batchbus

TOKEN = "a token of the tests"


def free_addresses(count):
    """They differ in their host, so that another test's connection cannot take one meanwhile."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return [f"127.0.0.{2 + node}:{port}" for node in range(count)]


def parts_of(layout):
    firsts = np.cumsum([0, *layout])
    return [
        f"{first}-{first + ranks - 1}/{firsts[-1]}"
        for first, ranks in zip(firsts, layout, strict=False)
    ]


def start_nodes(serve, source, layout, *options, prefix="node", own=lambda node: ()):
    servers = [
        serve(source, "--ranks", part, *options, *own(node), name=f"{prefix}{node}", wait=False)
        for node, part in enumerate(parts_of(layout))
    ]
    return [server.await_start() for server in servers]


class Job:
    """All ranks of a job, which take each step together."""

    def __init__(self, layout, batch_size, prefix="node", name="job", **options):
        options = {"fields": ("index", "padding", "image"), "framework": "numpy", **options}
        self.ranks = [
            batchbus.Consumer(
                f"{prefix}{node}", batch_size, group=name, rank=rank, world_size=ranks, **options
            )
            for node, ranks in enumerate(layout)
            for rank in range(ranks)
        ]

    def steps(self):
        """Yield each global batch: the true samples, by their number."""
        assert len({len(rank) for rank in self.ranks}) == 1
        for batches in zip(*self.ranks, strict=True):
            assert len({len(batch[0]) for batch in batches}) == 1
            numbers, padding, images = map(np.concatenate, zip(*batches, strict=True))
            step = dict(zip(numbers[~padding].tolist(), images[~padding], strict=True))
            assert len(step) == (~padding).sum()
            yield step

    def epoch(self):
        return [sorted(step) for step in self.steps()]

    def close(self):
        for rank in self.ranks:
            rank.close()


def flat(steps):
    return sorted(number for step in steps for number in step)
