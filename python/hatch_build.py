"""Adds the server and its Java runtime to a wheel for Linux. Other wheels have only the client."""

import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The platforms of wheels without a server. One for "any" would also install on a Linux too old.
_MACOS = "macosx_10_9_universal2"
_CLIENT_PLATFORMS = (_MACOS, "win_amd64", "win_arm64")


class BundleServer(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            return  # It runs the checkout's own launcher.
        if client_platform := _client_platform():
            build_data["tag"] = f"py3-none-{client_platform}"
            return
        bundle = Path(self._scratch.name, "server")
        if subprocess.run(["bash", Path(self.root, "scripts/bundle"), bundle]).returncode:
            raise SystemExit("error: the Batchbus server could not be built; the reason is above")
        build_data["force_include"][str(bundle)] = "batchbus/_server"
        build_data["pure_python"] = False
        # The image decoders need that version of glibc.
        build_data["tag"] = f"py3-none-manylinux_2_34_{platform.machine()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _client_platform() -> str | None:
    if chosen := os.environ.get("BATCHBUS_WHEEL_PLATFORM"):
        if chosen not in _CLIENT_PLATFORMS:
            raise SystemExit(f"error: BATCHBUS_WHEEL_PLATFORM must be one of {_CLIENT_PLATFORMS}")
        return chosen
    own = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    return {"linux": None, "darwin": _MACOS}.get(sys.platform, own)
