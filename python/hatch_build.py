"""Adds the server and its Java runtime to the wheel."""

import platform
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleServer(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            return  # It runs the checkout's own launcher.
        bundle = Path(self._scratch.name, "server")
        if subprocess.run(["bash", Path(self.root, "scripts/bundle"), bundle]).returncode:
            raise SystemExit("error: the Batchbus server could not be built; the reason is above")
        build_data["force_include"][str(bundle)] = "batchbus/_server"
        build_data["pure_python"] = False
        # The image decoders need that version of glibc.
        build_data["tag"] = f"py3-none-manylinux_2_34_{platform.machine()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
