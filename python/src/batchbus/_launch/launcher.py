"""Starts servers, with the wheel's command line or that of the checkout around this file."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from batchbus._errors import Error, OptionError, StreamFailed, users_frame
from batchbus._os import socket_folder, system

# How long a stream that was started for a consumer outlasts the last one.
IDLE_TIMEOUT_S = 10

_PACKAGE = Path(__file__).resolve().parents[1]
_ATTEMPTS = 3
MISUSE = 2
_SIGNALLED = 128  # A shell adds the number of the signal to this.
# A server is nobody's child: Ray kills the children of a trial that it stops.
_DETACH_SCRIPT = 'exec 3<&0; { "$@" <&3 3<&-; echo "exit status $?" >&2; } &'

# Variables that name files, which the server must find from its own working folder.
_PATH_VARIABLES = (
    "HF_HOME",
    "HF_TOKEN_PATH",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
)

_T = TypeVar("_T")


def command() -> list[str]:
    system.require_linux()
    bundle = _PACKAGE / "_server"
    if bundle.is_dir():
        return ["/bin/sh", *(str(bundle / part) for part in ("launch", "runtime", "lib"))]
    checkout = _PACKAGE.parent.parent.parent / "batchbus"
    if checkout.is_file():
        return [str(checkout)]
    raise Error("this copy of the batchbus package lacks its server. Install it again with pip")


def start(arguments: list[str], stdin: bytes = b"", variables: dict[str, str] | None = None) -> str:
    """Run a server's command with that input, and return its first line, which means ready."""
    return _with_retries(lambda: _start_once(arguments, stdin, variables or environment(None)))


def _start_once(arguments: list[str], stdin: bytes, variables: dict[str, str]) -> str:
    with tempfile.TemporaryFile("a+b") as log:
        with subprocess.Popen(
            ["/bin/sh", "-c", _DETACH_SCRIPT, "batchbus", *command(), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            env=variables,
            start_new_session=True,  # The caller's Ctrl-C must not reach it.
        ) as shell:
            assert shell.stdin is not None
            assert shell.stdout is not None
            with contextlib.suppress(BrokenPipeError), shell.stdin:
                shell.stdin.write(stdin)
            ready = shell.stdout.readline()
        log.seek(0)
        output = log.read().decode(errors="replace")
    if not ready:
        # There is no status if the signal has ended the shell too.
        status = re.search(r"exit status (\d+)\n\Z", output)
        if status is None or int(status[1]) > _SIGNALLED:
            raise StreamFailed(
                f"the server was killed as it started ({output.strip()[-500:] or 'no output'}). "
                "Check that the machine has the memory for it, and try again"
            )
        raise failure(output, output.endswith(f"status {MISUSE}\n"))
    for warning in re.findall(r"^warning: (?!skipped )(.*)", output, re.MULTILINE):
        warnings.warn(warning, stacklevel=users_frame())
    return ready.decode(errors="replace").strip()


def failure(output: str, is_misuse: bool) -> Error:
    # The indented lines are a traceback.
    reason = re.search(r"^error: (.*(?:\n  .*)*)", output, re.MULTILINE)
    kind = OptionError if is_misuse else Error
    return kind(reason[1] if reason else f"the server has ended: {output}")


def environment(token: str | None) -> dict[str, str]:
    """The server must see the GPUs of other jobs too. It uses only those that a job names."""
    variables = {**os.environ, "BATCHBUS_DIR": socket_folder.folder_path()}
    if "MIG" not in variables.get("CUDA_VISIBLE_DEVICES", ""):
        variables.pop("CUDA_VISIBLE_DEVICES", None)
    for name in filter(variables.get, _PATH_VARIABLES):
        variables[name] = os.path.abspath(os.path.expanduser(os.path.expandvars(variables[name])))
    return variables if token is None else variables | {"BATCHBUS_TOKEN": token}


def ensure(name: str, start: Callable[[], object]) -> None:
    """Start the stream, unless it runs. Of several servers that are started at once, one stays."""
    with socket_folder.start_lock(name):
        _with_retries(lambda: socket_folder.is_running(name) or start())


def _with_retries(start: Callable[[], _T]) -> _T:
    """Start a server, and again if it is killed as it starts."""
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(StreamFailed):
            return start()
    return start()


def main() -> None:
    """Become the batchbus command."""
    try:
        arguments = command() + sys.argv[1:]
    except Error as error:
        sys.exit(f"error: {error}")
    os.execv(arguments[0], arguments)
