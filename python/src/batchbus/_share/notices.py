"""Warnings and descriptions that tell a job whether it shares, and why not."""

import contextlib
import json
import os
import re
import warnings
from typing import Any

from batchbus._client import rank_detection
from batchbus._errors import Error, users_frame
from batchbus._identity import report
from batchbus._produce import opened_files
from batchbus._protocol import queries
from batchbus._share import stream_files
from batchbus._share.settings import ShareSettings

_SHOWN = 2


class LoaderNotices:
    """Gives each warning about one loader only once."""

    def __init__(self, loader: Any) -> None:
        self.why_unshared: str | None = None
        self.last_digest: str | None = None  # Of the loader's identity on its latest stream.
        self._would_miss_changes = bool(getattr(loader, "persistent_workers", False))

    def warn_if_unshared(self, reason: str | None, is_final: bool) -> None:
        if reason and not self.why_unshared:
            remedy = "" if is_final else ". If it is the same in every job, pass fingerprint="
            message = f"this loader is not shared, since {reason}{remedy}"
            warnings.warn(message, stacklevel=users_frame())
        self.why_unshared = reason

    def warn_if_changed(self, identity: report.Identity, has_begun: bool) -> None:
        """Persistent workers do see a change to shared memory, so such a loader gets no warning."""
        before, self.last_digest = self.last_digest, report.digest(identity.parts)
        has_changed = has_begun and before not in (None, self.last_digest)
        if has_changed and self._would_miss_changes and not identity.shared_memory:
            self._would_miss_changes = False
            warnings.warn(
                "the loader has changed between epochs, and that takes effect. Without share(), "
                "its persistent workers would have missed the change",
                stacklevel=users_frame(),
            )


def describe_stream(name: str) -> str:
    try:
        pids = [each["pid"] for each in queries.stats(name)["consumers"]]
    except Error:
        return f'on stream "{name}", which does not answer'
    with contextlib.suppress(ValueError):
        pids.remove(os.getpid())
    others = f"shared with pid {', '.join(map(str, pids))}" if pids else "with no other job yet"
    return f'on stream "{name}", {others}'


def _job() -> str | None:
    return rank_detection.job_name() if rank_detection.rank_and_size()[1] > 1 else None


def publish(stream: str, parts: dict[str, str], settings: ShareSettings) -> None:
    with contextlib.suppress(OSError):
        entry = {"parts": parts, "caller": settings.caller, "job": _job()}
        stream_files.identity_path(stream).write_text(json.dumps(entry))


def warn_of_others(own: str, parts: dict[str, str], settings: ShareSettings) -> None:
    found: list[list[str]] = []
    label = own.partition("@")[0]
    for stream in set(stream_files.starting_or_running(label)) - {own}:
        with contextlib.suppress(OSError, ValueError):
            other = json.loads(stream_files.identity_path(stream).read_text())
            if _is_comparable(other, parts, settings):
                changed = opened_files.changed(stream_files.opened_path(stream))
                files = [f"the file {name!r} has changed" for name in sorted(changed)]
                found += filter(None, [_differences(other["parts"], parts) or files])
    if nearest := min(found, key=len, default=None):
        more = f", and {len(nearest) - _SHOWN} more" * (len(nearest) > _SHOWN)
        warnings.warn(
            f'this loader gets a stream of its own, since it differs from the running "{label}" '
            f"({'; '.join(nearest[:_SHOWN])}{more})",
            stacklevel=users_frame(),
        )


def _is_comparable(other: dict[str, Any], parts: dict[str, str], settings: ShareSettings) -> bool:
    """A script's training and validation loaders differ on purpose, and so do a job's ranks."""
    if other["job"] is not None and other["job"] == _job():
        return False
    file, line = other["caller"]
    is_another_call = file == settings.caller[0] and line != settings.caller[1]
    is_alike = other["parts"].get("order") == parts.get("order") and not is_another_call
    return settings.name is not None or is_alike


def _differences(theirs: dict[str, str], ours: dict[str, str]) -> list[str]:
    """List the differences. Paths that both have, with readable values, come first."""
    paths = [path for path in ours | theirs if theirs.get(path) != ours.get(path)]
    paths.sort(key=lambda path: (path not in ours or path not in theirs, "#" in ours.get(path, "")))
    return [
        f"{_plain(path)}: {_brief(theirs.get(path))} there, {_brief(ours.get(path))} here"
        for path in paths
    ]


def _plain(path: str) -> str:
    return path.replace(".transforms[", "[")[-120:]


def _brief(text: str | None) -> str:
    return "none" if text is None else re.sub(r"(#[0-9a-f]{6})[0-9a-f]+", r"\1", text)
