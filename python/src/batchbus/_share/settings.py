"""The arguments of a call of share()."""

from collections.abc import Mapping
from typing import NamedTuple

from batchbus._client.options import Options
from batchbus._produce import loaders
from batchbus._produce.server import ServerOptions

# The options that only a stream can carry out.
_STREAM_OPTIONS = (
    *("framework", "fields", "subset", "device", "normalize", "mixup", "cutmix"),
    *("offset", "reorder", "drop_last"),
)


class ShareSettings(NamedTuple):
    name: str | None
    batch_size: int | None
    split_rows: bool | None
    fingerprint: str | None
    server_options: ServerOptions
    options: Options
    caller: tuple[str, int]  # The file and line of the call.

    def pins(self, loader: object) -> bool:
        given = self.options.get("pin_memory")
        own = loaders.is_data_loader(loader) and getattr(loader, "pin_memory", False)
        return bool(own if given is None else given)

    @property
    def asks_for_a_group(self) -> bool:
        fields = self.options.get("fields") or ()
        names = fields.values() if isinstance(fields, Mapping) else fields
        wanted = self.options.get("distributed")
        return self.options.get("group") is not None or bool(
            wanted or (wanted is None and "padding" in names)
        )

    @property
    def selects_samples(self) -> bool:
        """Whether the stream, and not the sampler, must choose each batch's samples."""
        options = self.options
        return options.get("subset") is not None or bool(
            options.get("offset") or options.get("reorder")
        )

    @property
    def needs_a_stream(self) -> bool:
        """Whether the options change the batches, so that the job cannot run the loader instead."""
        given = [self.options.get(name) for name in _STREAM_OPTIONS]
        has_option = any(value is not None and value is not False for value in given)
        return has_option or self.batch_size is not None or self.asks_for_a_group
