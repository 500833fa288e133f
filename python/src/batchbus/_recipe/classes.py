"""Recognises the classes of other libraries, without importing them."""

import sys


def is_exactly(thing: object, module: str, name: str) -> bool:
    """A subclass or a namesake does not count, since it may do anything."""
    return type(thing) is getattr(sys.modules.get(module), name, None)
