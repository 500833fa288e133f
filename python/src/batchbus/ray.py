"""Remote workers on Ray. Trials of Tune and workers of Train need nothing from here."""

import contextlib
import importlib
import json
import os
import subprocess
import threading
from typing import Any

from batchbus._api.consumer import Consumer
from batchbus._client.options import require_whole
from batchbus._errors import Error, OptionError
from batchbus._launch import launcher
from batchbus._launch.finder import StreamFinder

__all__ = ["Workers", "address"]

# The options of a stream that are of no use to a worker, or are its own.
_NOT_FOR_WORKERS = ("threads", "weights", "weight-values", "balance-classes")
_MAX_WORKERS = 1024


def address(port: int) -> str:
    """Return where the cluster's other nodes reach that port of this one, for `listen=`."""
    host = importlib.import_module("ray.util").get_node_ip_address()
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class Workers:
    """Actors that prepare blocks for a loader's stream. Ray restarts those that it loses.

    They end with `close()`, or when this object or its process does.

    Args:
        loader: From `load(..., listen=...)`. Its paths must be the same on the actors' nodes.
        count: How many actors.
        threads: The threads of each, and the CPUs that it asks Ray for.
        actor_options: Passed to Ray, such as `resources` or `label_selector` for the CPU nodes.
    """

    def __init__(
        self, loader: Consumer, count: int, threads: int = 1, **actor_options: Any
    ) -> None:
        require_whole("count", count, 1, _MAX_WORKERS)
        require_whole("threads", threads, 1, _MAX_WORKERS)
        finder = loader._connector.locate
        if not isinstance(finder, StreamFinder) or not (listen := finder.spec.get("listen")):
            raise OptionError("workers need a loader from load(listen=batchbus.ray.address(PORT))")
        given = {key: value for key, value in finder.spec.items() if key not in _NOT_FOR_WORKERS}
        spec = json.dumps(given | {"threads": int(threads)})
        arguments = ["work", f"--for={listen}", "--until-input-ends", "--spec-from-input", "-"]
        token = finder.token or os.environ.get("BATCHBUS_TOKEN")
        self._ray = importlib.import_module("ray")
        usual = {"num_cpus": threads, "max_restarts": -1, "max_task_retries": -1}
        actor = self._ray.remote(_Actor).options(**usual | actor_options)
        self._actors = [actor.remote(arguments, spec, token) for _ in range(count)]

    def wait(self, timeout: float | None = None) -> None:
        """Return once all of them work. Raise why one cannot, such as a missing source."""
        try:
            failures = self._ray.get(
                [each.failure.remote() for each in self._actors], timeout=timeout
            )
        except self._ray.exceptions.GetTimeoutError:
            raise Error(
                f"not all workers work after {timeout:g} s. Check that Ray has the CPUs for them, "
                "and that their nodes reach this one"
            ) from None
        for failure in filter(None, failures):
            raise Error(f"a remote worker has failed: {failure}")

    def close(self) -> None:
        while self._actors:
            self._ray.kill(self._actors.pop())

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Actor:
    """Runs `batchbus work`, which ends when this process does."""

    def __init__(self, arguments: list[str], spec: str, token: str | None) -> None:
        self._failure = ""
        self._is_known = threading.Event()
        self._process = subprocess.Popen(
            launcher.command() + arguments,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=launcher.environment(token),
            text=True,
            errors="replace",
        )
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # Its output tells why.
            print(spec, file=self._process.stdin, flush=True)
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        assert self._process.stdout is not None
        line = ""
        for line in self._process.stdout:
            if line.startswith("working for"):
                self._is_known.set()
            else:
                print(line, end="", flush=True)
                self._failure = line[7:].strip() if line.startswith("error: ") else self._failure
        if self._process.wait() < 0 or self._is_known.is_set():
            os._exit(1)  # It was killed, or could work. A new actor starts a new one.
        self._failure = self._failure or f"it has ended: {line}"
        self._is_known.set()

    def failure(self) -> str:
        self._is_known.wait()
        return self._failure
