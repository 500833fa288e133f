"""A real Ray cluster whose nodes are network namespaces, joined by a bridge and nothing else.

Run as a program, inside namespaces of its own, it plays one of the scenes. All ends when it does.
"""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from pyroute2 import IPRoute

from processes import eventually

HEAD = "10.77.0.100"
_OWN_NAMESPACES = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
_RAY = [
    sys.executable,
    "-m",
    "ray.scripts.scripts",
    "start",
    "--disable-usage-stats",
    "--object-store-memory=80000000",
]
_QUICK_DEATHS = {
    "health_check_period_ms": 1000,
    "health_check_timeout_ms": 5000,
    "health_check_failure_threshold": 3,
}


def play(scene, folder, deadline_s):
    """Return what that function of scenes.py returns."""
    outer = [*_OWN_NAMESPACES, "--map-root-user"]
    if subprocess.run([*outer, "true"], check=False).returncode:
        pytest.skip("this user may not make network namespaces")
    # Without this file, Ray asks the cloud metadata address where it runs, even with reports off.
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    here = Path(__file__).parent
    cache = os.environ.get(
        "BATCHBUS_CACHE", Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "batchbus")
    )
    variables = {
        "HOME": folder,
        "BATCHBUS_CACHE": cache,
        "BATCHBUS_TOKEN": "the token of the lab",
        "RAY_USAGE_STATS_ENABLED": 0,
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_TMPDIR": "/run",
        "RAY_worker_niceness": 0,  # At Ray's 15, the tests beside this one would starve its actors.
        "GLOO_SOCKET_IFNAME": "lan",
        "PYTHONPATH": f"{here}:{os.environ['PYTHONPATH']}",
    }
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    environment |= {name: str(value) for name, value in variables.items()}
    result = subprocess.run(
        [*outer, sys.executable, here / "scenes.py", scene],
        cwd=folder,
        env=environment,
        timeout=deadline_s,
        check=False,
    )
    assert result.returncode == 0
    return json.loads((folder / "result.json").read_text())


class Node:
    """It has its own processes, address, Ray folder, streams and caches."""

    def __init__(self, number):
        self.name, self.host = f"node{number}", f"10.77.0.{number}"
        self._keeper = subprocess.Popen(
            [*_OWN_NAMESPACES, "sh", "-c", "echo; while sleep 1; do :; done"],
            stdout=subprocess.PIPE,
        )
        self._keeper.stdout.readline()
        own = f"/proc/{self._keeper.pid}/ns"
        self._inside = [
            "nsenter",
            f"--net={own}/net",
            f"--mount={own}/mnt",
            f"--pid={own}/pid_for_children",
            f"--wd={os.getcwd()}",
            "env",
        ]
        self._inside += [
            "BATCHBUS_DIR=/run/streams",
            f"BATCHBUS_CACHE_DIR={os.getcwd()}/{self.name}",
        ]
        with IPRoute() as net:
            net.link(
                "add",
                ifname=self.name,
                kind="veth",
                peer={"ifname": "lan", "net_ns_pid": self._keeper.pid},
            )
            net.link("set", ifname=self.name, master=net.link_lookup(ifname="lan")[0], state="up")
        self.run(sys.executable, "-c", f"import lab; lab.set_up({self.host!r})")

    def run(self, *command):
        return subprocess.run(
            [*self._inside, *map(str, command)], check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def start_ray(self, cpus):
        options = [
            f"--address={HEAD}:6379",
            f"--node-ip-address={self.host}",
            f"--num-cpus={cpus}",
            f"--resources={json.dumps({self.name: 100})}",
        ]
        return subprocess.Popen([*self._inside, *_RAY, *options], stdout=subprocess.DEVNULL)

    def set_link(self, state):
        with IPRoute() as net:
            net.link("set", ifname=self.name, state=state)

    def runs(self, argument):
        """Return whether one of its processes has that argument."""
        return argument in self.run("sh", "-c", "cat /proc/[0-9]*/cmdline 2>/dev/null; true")

    def kill(self):
        """Nothing of it says goodbye, as when its power fails."""
        self.set_link("down")
        self._keeper.kill()
        self._keeper.wait()


def set_up(host):
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)
    with IPRoute() as net:
        if host == HEAD:
            net.link("add", ifname="lan", kind="bridge", address="02:00:00:00:00:01")
        net.addr("add", index=net.link_lookup(ifname="lan")[0], address=host, prefixlen=24)
        for name in ("lo", "lan"):
            net.link("set", ifname=name, state="up")


def start_cluster(cpus, head_cpus=0):
    """Return the nodes beside the head, which this process is on."""
    import ray

    set_up(HEAD)
    options = [
        "--head",
        f"--node-ip-address={HEAD}",
        f"--num-cpus={head_cpus}",
        "--include-dashboard=false",
        f"--system-config={json.dumps(_QUICK_DEATHS)}",
    ]
    subprocess.run([*_RAY, *options], check=True, stdout=subprocess.DEVNULL)
    nodes = [Node(1 + number) for number in range(len(cpus))]
    starts = [node.start_ray(count) for node, count in zip(nodes, cpus, strict=True)]
    assert [start.wait() for start in starts] == [0] * len(nodes)
    ray.init(f"{HEAD}:6379", _node_ip_address=HEAD)
    eventually(lambda: len(ray.nodes()) == 1 + len(nodes))
    return nodes
