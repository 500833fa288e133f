"""Turns the slicer's rows into what the loop gets: on the host, pinned, or on a GPU."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from batchbus._batch.assembly import BatchAssembly, PadValue
from batchbus._batch.convert import to_python
from batchbus._batch.fields import FieldSelection
from batchbus._batch.gather import Scaling, TensorMemory
from batchbus._batch.mixing import BatchMixer
from batchbus._batch.nodes import ARRAY, TORCH, Branch, Node, Tensor, tensors_of
from batchbus._client.attachment import Attachment
from batchbus._client.columns import TARGETS
from batchbus._client.cursor import RowCursor
from batchbus._client.host_memory import HostMemory
from batchbus._client.notices import Notices
from batchbus._client.options import Options
from batchbus._client.slicer import BatchSlicer, BatchSlices
from batchbus._cuda import devices, pinning, shared_pool
from batchbus._cuda.memory import DeviceMemory
from batchbus._errors import OptionError
from batchbus._protocol import replies
from batchbus._protocol.replies import Form, Role

END = object()


class BatchFormat(NamedTuple):
    framework: str
    pins: bool
    classes: Mapping[str, type] | None = None  # The loader's own, under share().


class ReadyBatch(NamedTuple):
    """A batch, and what the consumer's state must record once the loop has it."""

    batch: Any  # END if the pass had no more.
    on_gpu: list[Any]  # Its tensors there.
    samples: list[tuple[int, ...]]  # Those of all ranks, and the bad ones on the way.
    pass_number: int | None  # The highest on the way.
    is_last: bool


class BatchMaker:
    """It leaves the consumer's state alone, so it may run ahead of the loop."""

    def __init__(
        self, name: str, attachment: Attachment, options: Options, notices: Notices
    ) -> None:
        welcome = attachment.welcome
        self.selection = FieldSelection(name, options.get("fields") or _usual_fields(welcome))
        self._name = name
        self._attachment = attachment
        self._options = options
        self._notices = notices
        self._scaling = _scaling_for(name, options.get("normalize"), welcome)
        self._padded = _padded_fields(options.get("pad_value"), welcome)
        self._mixer = _mixer_for(options, welcome)
        self._memory: TensorMemory | None = None
        self._on_gpu: DeviceMemory | None = None
        self._pinner: pinning.Pinner | None = None

    @property
    def has_given_gpu_views(self) -> bool:
        return self._on_gpu is not None and self._on_gpu.has_given_views

    def begin(self, form: BatchFormat, epoch: int, batches: int) -> TensorMemory:
        """Call this on the loop's thread, with the batches that the epoch has had."""
        self._form, self._epoch, self._number = form, epoch, batches
        self._memory = self._memory or self._open_memory(aligned=form.framework == "numpy")
        pins = form.pins and self._on_gpu is None and form.framework != "numpy"
        self._pinner = pinning.pinner_if_possible() if pins else None
        return self._memory

    @property
    def enter_thread(self) -> Callable[[], None] | None:
        """What a prefetch thread must run first; None if the batches are not worth one."""
        stage = self._on_gpu or self._pinner
        return None if stage is None else stage.enter_thread

    def _open_memory(self, aligned: bool) -> TensorMemory:
        """As late as the first batch, since a framework may choose the GPU after the loader."""
        attachment, number = self._attachment, devices.number_of(self._options.get("device"))
        if number is None:
            shared_pool.complete_host(self._name, attachment.link, attachment.welcome)
            return HostMemory(attachment.pool, aligned)
        allows_views = bool(self._options.get("shared_view"))
        self._on_gpu = DeviceMemory(
            self._name,
            attachment.link,
            attachment.welcome,
            number,
            allows_views,
            self._notices.warn,
        )
        attachment.view_owners.append(self._on_gpu)
        return self._on_gpu

    def make(self, slicer: BatchSlicer, cursor: RowCursor) -> ReadyBatch:
        batch, on_gpu = END, []
        if sliced := slicer.next():
            try:
                tree = self._assemble(sliced, cursor.whole)
            finally:
                cursor.release(sliced.slices)
            self._number += 1
            batch = to_python(tree, self._form.framework, self._form.classes)
            if self._pinner is not None:
                batch = self._pinner.pin(batch)
            elif self._on_gpu is not None:
                on_gpu = [x.array for x in tensors_of(tree) if not isinstance(x.array, np.ndarray)]
        bad, pass_number = cursor.take_seen()
        samples = [*bad, *(sliced.samples if sliced else ())]
        return ReadyBatch(batch, on_gpu, samples, pass_number, slicer.is_exhausted)

    def hand_over(self, ready: ReadyBatch) -> bool:
        """Return False if the batch has gone with its server."""
        return self._on_gpu is None or self._on_gpu.hand_over(ready.on_gpu)

    def _assemble(self, sliced: BatchSlices, whole: bool) -> Node:
        memory, names = self._memory, self.selection.names
        assert memory is not None

        def tree() -> Node:
            assembly = BatchAssembly(
                memory, whole, self._options.get("pad_value"), self._scaling, padded=self._padded
            )
            batch = assembly.join(sliced.slices)
            if self._scaling is not None and not assembly.has_scaled:
                raise OptionError(
                    f"normalize finds no uint8 tensor of {len(self._scaling.mean)} channels x "
                    "height x width in the batch. Serve with --dtype uint8, or leave normalize out"
                )
            self._mark_padding(batch, sliced, whole)
            if self._mixer is not None:
                self._mixer.check(batch, names)
            memory.transfer(batch)
            if self._mixer is not None:
                self._mixer.mix(batch, names, self._epoch, self._number)
            return batch

        return memory.make(tree)

    def _mark_padding(self, batch: Node, sliced: BatchSlices, whole: bool) -> None:
        for place in self.selection.padding_places:
            assert isinstance(batch, Branch)
            counts = [part.batch_rows if whole else part.rows for part in sliced.slices]
            mask = np.repeat([part.is_padding for part in sliced.slices], counts)
            has_torch = any(tensor.origin == TORCH for tensor in tensors_of(batch))
            batch.children[place] = Tensor(mask, "bool", TORCH if has_torch else ARRAY)


def _usual_fields(welcome: replies.Welcome) -> list[str]:
    inputs = welcome.fields_in(Role.INPUT, Role.INPUT_CHANNELS_LAST)
    wholes = dict.fromkeys(name.partition(".")[0] for name in inputs)  # A list is one of them.
    targets = [TARGETS] if welcome.fields_in(Role.TARGET) else []
    if annotations := [*targets, *welcome.fields_in(Role.MASK)]:
        return [*wholes, *annotations]
    if (labels := welcome.fields_in(Role.LABEL)) and inputs:
        return [*wholes, *labels]
    left_out = [*inputs, *welcome.fields_in(Role.KEY, Role.ON_REQUEST)]
    return [*wholes, *(field.name for field in welcome.fields if field.name not in left_out)]


def _padded_fields(pad_value: PadValue, welcome: replies.Welcome) -> dict[str, float]:
    """Return what fills each ragged field. A list is padded only if `pad_value` names it."""
    padded = {field.name: field.fill for field in welcome.fields if field.form is Form.PADDED}
    if not isinstance(pad_value, Mapping):
        # A mask keeps its ignore index.
        return {name: fill or pad_value or 0 for name, fill in padded.items()}
    ragged = [field.name for field in welcome.fields if field.is_ragged]
    known = [field.name for field in welcome.fields]
    if ragged and (unknown := [name for name in pad_value if name not in known]):
        raise OptionError(
            f"pad_value names {unknown[0]!r}, and the fields of any length are: {', '.join(ragged)}"
            + (
                '. If that column has become the label, pass label_column="none"'
                * ("label" in known)
            )
        )
    return padded | {name: pad_value[name] for name in ragged if name in pad_value}


def _scaling_for(name: str, normalize: Any, welcome: replies.Welcome) -> Scaling | None:
    if normalize is True:
        if not welcome.info.mean:
            raise OptionError(
                f'stream "{name}" has no recipe with one Normalize for all of its pictures. '
                "Pass normalize=(mean, std), or leave normalize out"
            )
        normalize = welcome.info.mean, welcome.info.deviation
    elif normalize is None or normalize is False:
        return None
    mean, std = (tuple(map(float, values)) for values in normalize)
    return Scaling(mean, std)


def _mixer_for(options: Options, welcome: replies.Welcome) -> BatchMixer | None:
    mixup, cutmix = options.get("mixup") or 0, options.get("cutmix") or 0
    if not (mixup or cutmix):
        return None
    widths = (each.shape[0] for each in welcome.fields if each.name == "label" and each.shape)
    classes = options.get("num_classes") or welcome.info.class_count or next(widths, 0)
    return BatchMixer(mixup, cutmix, classes, welcome.info.mix_seed)
