"""What a server sends, as values."""

import enum
import math
import re
from typing import Any, NamedTuple

from batchbus._batch.nodes import STORAGE

# A row of a ragged field starts with the length of each axis, and its values follow after this.
RAGGED_HEADER_BYTES = 64


class Form(enum.Enum):
    TENSOR = enum.auto()
    TEXT = enum.auto()
    BYTES = enum.auto()
    PADDED = enum.auto()  # Ragged. A batch is one tensor.
    LISTED = enum.auto()  # Ragged. A batch is a list of tensors.


class Role(enum.Enum):
    INPUT = enum.auto()  # Made by the recipe.
    INPUT_CHANNELS_LAST = enum.auto()
    LABEL = enum.auto()
    MASK = enum.auto()
    TARGET = enum.auto()  # Part of a detector's targets.
    KEY = enum.auto()  # Tells which sample the row is.
    ON_REQUEST = enum.auto()
    OTHER = enum.auto()


class Device(enum.Enum):
    HOST = enum.auto()
    UPLOADED = enum.auto()
    WRITTEN_ON_GPU = enum.auto()  # A client on the host must ask for copies.


class Field(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]  # Of a ragged field, one that fills its room.
    form: Form
    fill: int  # What pads a ragged field.

    @property
    def is_ragged(self) -> bool:
        return self.form in (Form.PADDED, Form.LISTED)

    @property
    def row_bytes(self) -> int:
        size = math.prod(self.shape) * STORAGE[self.dtype].itemsize
        return RAGGED_HEADER_BYTES + size + -size % RAGGED_HEADER_BYTES if self.is_ragged else size


class EpochInfo(NamedTuple):
    sequential: bool
    shuffled: bool
    rows: bool  # Whether its batches may be split and joined.
    samples: int | None
    batches: int | None
    batch_size: int  # The producer's; 0 if it is unknown.
    grows: bool
    identity: str

    @property
    def takes_requests(self) -> bool:
        """Whether each consumer says which batches it wants."""
        return not self.sequential and self.samples is None

    @property
    def data(self) -> str:
        """The identity without the order of one node's stream."""
        return data_of(self.identity)

    def in_full(self, stored: object) -> object:
        """Complete a stored state's source, which may lack the checksum of the labels."""
        both = re.match(r"(\d+ samples #[0-9a-f]{8})/[0-9a-f]{8}", self.identity)
        if both is None or not isinstance(stored, str):
            return stored
        return re.sub(f"^{both[1]}(?!/)", both[0], stored)


def data_of(identity: str) -> str:
    return identity.partition(", in the fixed order")[0]


class Shard(NamedTuple):
    """One node's ranks of a job on several."""

    first_rank: int
    ranks: int
    world: int
    job_samples: int
    is_local: bool

    def __str__(self) -> str:
        return f"{self.first_rank}-{self.first_rank + self.ranks - 1}/{self.world}"


class StreamInfo(NamedTuple):
    seed: int
    first_pass: int  # The pass at which the stream last started.
    mix_seed: int  # For this consumer's mixup and cutmix.
    roles: list[Role]  # One for each field.
    class_count: int
    mean: list[float]  # With the deviation, the recipe's normalisation. Empty if it has none.
    deviation: list[float]
    device: Device
    shard: Shard | None
    sources: list[str]  # Their names, if the stream is a mixture.


class Welcome(NamedTuple):
    epoch_info: EpochInfo
    skipped: int
    file_bytes: int
    rows_per_block: int
    blocks: int
    fields: tuple[Field, ...]  # Empty if the blocks hold encoded batches.
    info: StreamInfo
    settings: dict[str, str]  # As text for people.

    def fields_in(self, *roles: Role) -> list[str]:
        """Return the names of the fields that have one of those roles."""
        pairs = zip(self.fields, self.info.roles, strict=False)
        return [field.name for field, role in pairs if role in roles]


class Offer(NamedTuple):
    epoch: int
    block: int
    offset: int
    rows: int
    pass_number: int
    remaining: int
    viewable: bool
    picks: tuple[int, ...]  # The rows that are for this consumer.
    samples: tuple[int, ...]  # Theirs, and then the bad ones that should have been among them.
    padding: tuple[int, ...]  # Those of the picks that repeat a sample, to keep nodes in step.


class EpochSize(NamedTuple):
    samples: int  # Those of a whole epoch on this node, bad ones too.
    job_samples: int  # Those on all nodes.
    skipped: int
    source_samples: int


class Part(NamedTuple):
    """The next bytes of the payload of a later reply."""

    content: bytes


class Sized(NamedTuple):
    epoch: int
    whole: EpochSize
    owed: int


class Measured(NamedTuple):
    size: EpochSize
    refusal: str


class Looked(NamedTuple):
    source_samples: int
    unordered: int  # That many first samples came at once, so no trigger may divide them.
    trigger_end: int


class Picked(NamedTuple):
    refusal: str


class Imported(NamedTuple):
    is_shared: bool
    is_own: bool  # Whether that is the stream's own GPU, where its producer writes.
    why_not: str


class GpuBuffer(NamedTuple):
    handle: bytes
    size: int
    pattern: bytes  # It follows the buffer.


class Fetched(NamedTuple):
    number: int
    added: list[GpuBuffer]
    places: list[tuple[int, ...]]  # Each a buffer's number, an offset and a size.
    why_not: str


class Orphaned:
    pass


class Skipped(NamedTuple):
    total: int
    message: str


class Warned(NamedTuple):
    message: str


class Output(NamedTuple):
    channel: str  # STDOUT, STDERR or WARNING.
    text: str


class Closed(NamedTuple):
    failed: bool
    message: str


class FellBehindNotice(NamedTuple):
    epoch: int
    message: str


class Fill(NamedTuple):
    pass_number: int
    samples: list[int]
    block: int
    offset: int
    size: int


class Grown(NamedTuple):
    offset: int


class Status(NamedTuple):
    figures: dict[str, Any]  # Under the names of `batchbus ls --json`.


class Difference(NamedTuple):
    name: str
    there: str
    here: str


class Compared(NamedTuple):
    differences: list[Difference]
    added: str  # The stream that now serves that spec in the same server, if one does.


class Labels(NamedTuple):
    identity: str
    classes: list[str]
    labels: bytes  # Little-endian, 4 bytes each.
    are_sets: bool = False  # Then each sample has a count, and that many labels.


class Heartbeat:
    pass


Reply = (
    Welcome
    | Offer
    | Skipped
    | Warned
    | Output
    | Closed
    | Heartbeat
    | FellBehindNotice
    | Fill
    | Grown
    | Part
    | Sized
    | Measured
    | Looked
    | Picked
    | Orphaned
    | Imported
    | Fetched
    | Status
    | Compared
    | Labels
)
