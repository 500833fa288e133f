"""Recognises the classes of other libraries, without importing them."""

import sys


def is_exactly(thing: object, module: str, name: str) -> bool:
    """A subclass, a namesake or a module with hooks does not count, since it may do anything."""
    if type(thing) is not getattr(sys.modules.get(module), name, None):
        return False
    return not any(map(vars(thing).get, ("forward", "_forward_hooks", "_forward_pre_hooks")))
