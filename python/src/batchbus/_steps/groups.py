"""Cuts a field's steps into groups, after each of which another recipe could take over the result.

A step may leave more behind than its result, such as a number for a later step to read. Such steps
are one group, and always run in one process.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from batchbus._client.rank_detection import rank_and_size
from batchbus._identity import report, walker
from batchbus._identity.report import Identity
from batchbus._steps.call import Step

DIGITS = 24


class StepGroup(NamedTuple):
    places: range
    digest: str  # Of its steps and all earlier ones. Without one, no other recipe shares it.
    generators: list[Any]


def identify_fields(steps: Mapping[str, Sequence[Step]]) -> Identity:
    return walker.identify(steps, False, "{} of {}".format(*rank_and_size()))


def identify(steps: Sequence[Step]) -> Identity:
    return identify_fields({"steps": list(steps)})


def cut(steps: Sequence[Step], digest: str) -> list[StepGroup]:
    """`digest` stands for the form in which the first step takes a sample."""
    alone = [identify([step]) for step in steps]
    everywhere = identify([]).objects
    ends = [
        end
        for end in range(1, len(steps) + 1)
        if not any(
            _may_tell(*pair, everywhere) for pair in itertools.product(alone[:end], alone[end:])
        )
    ]
    groups = []
    for start, end in itertools.pairwise([0, *ends]):
        identity = alone[start] if end == start + 1 else identify(steps[start:end])
        digest = report.digest(identity.parts | {"": digest})[:DIGITS]
        groups.append(StepGroup(range(start, end), digest, identity.generators))
    return groups


def are_apart(fields: Sequence[Sequence[Step]]) -> bool:
    """Tell whether no field's steps can leave anything for those of another."""
    if len(fields) < 2:
        return True
    everywhere = identify([]).objects
    pairs = itertools.permutations(map(identify, fields), 2)
    return not any(_may_tell(*pair, everywhere) for pair in pairs)


def _may_tell(earlier: Identity, later: Identity, everywhere: set[int]) -> bool:
    """The later step may also leave something for the earlier one, at the next sample."""
    return bool(
        earlier.open_objects & later.objects - everywhere
        or (earlier.stores and later.has_own_code)
        or later.stores & earlier.reads
        or (later.stores and later.open_objects & earlier.objects - everywhere)
    )
