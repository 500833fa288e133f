"""Tells whether streams can run here. Elsewhere the package has no server."""

import sys

from batchbus._errors import Error


def is_linux() -> bool:
    return sys.platform == "linux"


def require_linux() -> None:
    if not is_linux():
        raise Error(
            f"Batchbus runs on Linux only, and this is {sys.platform}. Use Linux or WSL 2, or "
            "pass a loader of your own to share(), which then returns it as it is"
        )
