"""Finds the command line: the wheel's own, or that of the checkout which this file lies in."""

import os
import sys
from pathlib import Path

from batchbus._errors import Error

_PACKAGE = Path(__file__).resolve().parent


def command() -> list[str]:
    bundle = _PACKAGE / "_server"
    if bundle.is_dir():
        return ["/bin/sh", *(str(bundle / part) for part in ("launch", "runtime", "lib"))]
    checkout = _PACKAGE.parent.parent.parent / "batchbus"
    if checkout.is_file():
        return [str(checkout)]
    raise Error("this copy of the batchbus package lacks its server. Install it again with pip")


def main() -> None:
    """Become the batchbus command."""
    try:
        arguments = command() + sys.argv[1:]
    except Error as error:
        sys.exit(f"error: {error}")
    os.execv(arguments[0], arguments)
