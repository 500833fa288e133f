"""Attaches a consumer to its stream: at first, and again when the server has died."""

import random
import time
import zlib
from collections.abc import Callable

from batchbus._client import rank_detection
from batchbus._client.attachment import Attachment
from batchbus._client.options import Options
from batchbus._client.reader import Reader
from batchbus._client.reader_state import ReaderState
from batchbus._client.seeding import Seed
from batchbus._client.selection import Selection, Subset, parse_subset
from batchbus._errors import Error, OptionError, StreamClosed, StreamFailed, StreamNotFound
from batchbus._os import socket_folder, system
from batchbus._protocol import queries, replies, requests

_MAX_TIMEOUT_MS = 2**31 - 1
_MIN_TIMEOUT_MS = 1000
_RECONNECT_TIMEOUT_S = 10
_RETRY_S = 0.05
_ATTEMPTS = 4


class Connector:
    """Connects to a stream that somebody else serves, unless it is told how to start one."""

    def __init__(self, name: str, batch_size: int | None, options: Options) -> None:
        self.name = name
        self.options = options
        # It takes the ranks that this node has of a job on several, sees to it that a fitting
        # stream runs, and returns that stream's name.
        self.locate: Callable[[str], str] | None = None
        self.seed: Seed | None = None
        # Once the stream is known, this may refuse it, or choose another batch size.
        self.adapt: Callable[[replies.Welcome], int | None] = lambda _: batch_size
        # Whether it avoids the batches of an equal loader that this process made along with it.
        self.avoids_equal_loaders = False
        self.client = "python"
        self.default_group = rank_detection.ALONE
        self._batch_size = batch_size
        self._subset = parse_subset(options.get("subset"))
        self.selection = Selection(self._subset.classes, self._subset.bitmap)
        system.require_linux()
        shares = options.get("shares")
        self._mixing = requests.Mixing(
            () if shares is None else [*map(float, shares)], options.get("epoch_length") or 0
        )

    @property
    def draws_each_epoch(self) -> bool:
        """Then a loader that is made anew for each epoch has another seed each time."""
        return self.seed is not None and self.seed.is_drawn

    def group(self, is_final: bool) -> requests.Group:
        """It is final once the first batch is asked for."""
        options = self.options
        if (name := options.get("group")) is not None:
            return requests.Group(name, options.get("rank") or 0, options.get("world_size") or 1)
        if options.get("distributed") is False:
            return rank_detection.ALONE
        group = rank_detection.detect(is_final)
        return self.default_group if group == rank_detection.ALONE else group

    def connect(self, state: ReaderState, group: requests.Group, epochs: int = 0) -> Reader:
        if self.locate is None:
            return self._attach(state, group, epochs)
        if not state.has_begun:
            state.source = ""
        attempts = 0
        while True:
            attempts += 1
            self.name = self.locate(group.node_ranks)
            try:
                return self._attach(state, group, epochs)
            except Error as error:
                # It may have ended just now. If another caller's start failed, ours will tell why.
                gone = isinstance(error, StreamClosed | StreamNotFound)
                if attempts == _ATTEMPTS or (not gone and socket_folder.is_running(self.name)):
                    raise

    def reconnect(self, lost: Reader, state: ReaderState, cause: Error) -> Reader:
        timeout = self.options.get("timeout")
        wait_s = _RECONNECT_TIMEOUT_S if timeout is None else timeout
        deadline = time.monotonic() + wait_s
        while not lost.is_closed:
            if self.locate is not None or socket_folder.is_running(self.name):
                try:
                    return self.connect(state, lost.group, lost.completed_epochs)
                except StreamFailed as error:  # A dying server may still have taken the call.
                    cause = error
                except StreamNotFound:
                    pass
            if time.monotonic() >= deadline:
                break
            time.sleep(_RETRY_S)
        raise StreamFailed(f"{cause} (it did not return within {wait_s:g} s)") from None

    @property
    def mixture_text(self) -> str:
        shares, length = self._mixing
        parts = " : ".join(f"{share / (sum(shares) or 1):.9g}" for share in shares)
        return (f", the shares {parts}" if shares else "") + (f", {length} rows" if length else "")

    def measure(self, selection: Selection, node_ranks: str) -> replies.EpochSize:
        """Ask what a selection's epochs would be, or raise why the stream refuses it."""
        timeout = self.options.get("timeout")
        deadline = time.monotonic() + (_RECONNECT_TIMEOUT_S if timeout is None else timeout)
        name, encoded = self.name, selection.encode()
        while True:
            try:
                size, refusal = queries.measure(name, encoded, self._mixing)
                break
            except (StreamFailed, StreamNotFound):
                if time.monotonic() >= deadline:  # Until then, a dead server may return.
                    raise
            time.sleep(_RETRY_S)
            name = name if self.locate is None else self.locate(node_ranks)
        if refusal:
            raise OptionError(refusal)
        return size

    def _attach(self, state: ReaderState, group: requests.Group, epochs: int) -> Reader:
        options, timeout_ms = self.options, 0
        if (timeout := options.get("timeout")) is not None:
            timeout_ms = int(min(max(timeout * 1000, _MIN_TIMEOUT_MS), _MAX_TIMEOUT_MS))
        slicing = self._slicing(group)
        request = requests.Attach(
            self._batch_size or 0,
            options.get("join") == "now",
            group,
            slicing,
            timeout_ms,
            self._mixing,
            epochs,
            self.client,
        )
        frames = requests.attach(request)
        if self.seed is not None and not group.node_ranks:
            frames = requests.seed(self.seed.first_pass, self.seed.origin) + frames
        attachment = Attachment(self.name, self.selection, frames, timeout)
        try:
            self._require_same_ranks(group, str(attachment.welcome.info.shard or "all"))
            batch_size = self.adapt(attachment.welcome)
            self._require_same_source(state, attachment.welcome.epoch_info.identity)
            require_fitting_mask(self._subset, attachment.welcome.epoch_info)
            reader = Reader(self.name, attachment, state, batch_size, group, slicing, options)
        except BaseException:
            attachment.detach()
            raise
        reader.completed_epochs = epochs
        return reader

    def _slicing(self, group: requests.Group) -> requests.Slicing:
        options = self.options
        if (seed := options.get("reorder") or 0) is True:  # The ranks of a group must agree on it.
            name = group.name.encode(errors="replace")
            seed = 1 + (zlib.crc32(name) if group.size > 1 else random.Random().getrandbits(32))
        offset, drop_last = int(options.get("offset", 0)), bool(options.get("drop_last"))
        return requests.Slicing(offset, int(seed) % 2**64, drop_last)

    def _require_same_ranks(self, group: requests.Group, served: str) -> None:
        ranks = group.node_ranks
        if ranks not in ("", served):
            raise OptionError(
                f'this node has the ranks {ranks} of its job, and stream "{self.name}" is for '
                f"{served} ranks. Serve it with --ranks {ranks}, or pass distributed=False"
            )

    def _require_same_source(self, state: ReaderState, identity: str) -> None:
        if state.source not in ("", identity):
            raise Error(
                f'stream "{self.name}" had {state.source}, and has come back with {identity}, '
                "so its samples have other numbers. Make a new consumer; classes= keeps the labels"
            )
        state.source = identity


def require_fitting_mask(subset: Subset, epoch_info: replies.EpochInfo) -> None:
    if (
        subset.mask_length is not None
        and not epoch_info.grows
        and epoch_info.identity.split()[0] != str(subset.mask_length)
    ):
        raise OptionError(
            f"the subset has {subset.mask_length} truths, and the stream {epoch_info.identity}. "
            "Give one for each"
        )
