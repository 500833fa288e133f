"""Workers on Ray, with the short case on a real cluster. heavy/test_cluster.py has the others."""

import pytest

import lab
from nodes import TOKEN, free_addresses
from sources import write_manifest

WHOLE = list(range(960))


@pytest.mark.timeout(400)
def test_remote_workers_outlive_a_dead_node_and_a_cut_link(tmp_path):
    seen = lab.play("remote_workers", tmp_path, 390)
    assert seen["epochs"] == [WHOLE] * 4
    remote, redone = (
        [0] + [each[name] for each in seen["counters"]]
        for name in ("remote_samples", "remote_redone")
    )
    assert remote == sorted(set(remote)), "workers took part in each epoch"
    assert redone[1] < redone[2] < redone[3]


def test_a_signed_url_is_not_among_the_arguments_of_a_worker(script, store):
    """A stand-in for Ray runs the actor in the program's own process."""
    write_manifest(store.folder, 3)
    program = """
        import json, sys, types
        import batchbus, batchbus.ray, psutil

        def remote(kind):
            def start(*arguments):
                failure = kind(*arguments).failure
                return types.SimpleNamespace(failure=types.SimpleNamespace(remote=failure))

            return types.SimpleNamespace(options=lambda **_: types.SimpleNamespace(remote=start))

        sys.modules["ray"] = types.SimpleNamespace(remote=remote, get=lambda given, timeout: given)
        url, address = f"{sys.argv[1]}/all.csv?X-Amz-Signature=secret", sys.argv[2]
        loader = batchbus.load(url, "cifar-eval", size=4, listen=address, framework="numpy")
        batchbus.ray.Workers(loader, 1).wait()
        print(json.dumps([each.cmdline() for each in psutil.Process().children(recursive=True)]))
    """
    env = {"BATCHBUS_TOKEN": TOKEN}
    (command,) = script(program, store.url, *free_addresses(1), env=env).result()
    assert "work" in command
    assert "secret" not in str(command)
