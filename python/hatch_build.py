"""Adds the server and its Java runtime to a wheel for Linux. Other wheels have only the client."""

import os
import runpy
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
        command = ["bash", str(Path(self.root, "scripts/bundle")), str(bundle)]
        if subprocess.run(command, env=os.environ | {"BATCHBUS_PYTHON": sys.executable}).returncode:
            raise SystemExit("error: the Batchbus server could not be built; the reason is above")
        build_data["force_include"][str(bundle)] = "batchbus/_server"
        build_data["pure_python"] = False
        # Hatch loads this file by its path, so its neighbour cannot be imported.
        platforms = runpy.run_path(str(Path(__file__).with_name("wheel_platform.py")))
        platform, reasons = platforms["earned_platform"](bundle)
        if reasons:
            self.app.display_warning(
                f"The wheel is only for {platform}, since {', '.join(reasons[:5])}."
                " For a manylinux_2_28 wheel, set JAVA_HOME to Temurin 25."
            )
        build_data["tag"] = f"py3-none-{platform}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def _client_platform() -> str | None:
    if chosen := os.environ.get("BATCHBUS_WHEEL_PLATFORM"):
        if chosen not in _CLIENT_PLATFORMS:
            raise SystemExit(f"error: BATCHBUS_WHEEL_PLATFORM must be one of {_CLIENT_PLATFORMS}")
        return chosen
    own = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    return {"linux": None, "darwin": _MACOS}.get(sys.platform, own)
