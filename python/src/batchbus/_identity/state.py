"""Finds what a loader's own code keeps from one sample to the next."""

from batchbus._identity import code
from batchbus._identity.report import Identity
from batchbus._identity.usage import CodeUsage


def describe(found: Identity, usage: CodeUsage, kinds: list[type]) -> None:
    """Record counters, caches and write-only variables, in globals and in those classes."""
    found.has_own_code, found.stores = usage.has_own_code, usage.attributes_set
    found.reads = usage.own.variables | {f".{name}" for name in usage.own.attributes}
    for kind in (None, *kinds):
        changes = usage.own_changes(kind, set() if kind is None else code.library_names(kind))
        prefix = "" if kind is None else kind.__name__
        stored = changes.assigned | changes.filled
        found.stores |= stored
        counters = (changes.advanced & changes.consulted) - changes.rewound
        found.counters += [prefix + name for name in sorted(counters)]
        found.has_caches |= bool(stored & changes.consulted)
        if kind is not None:
            unread = stored - changes.consulted
            found.write_only += [
                prefix + name for name in sorted(unread) if not usage.is_read_on_others(name)
            ]
