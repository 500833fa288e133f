"""Runs one field's Python steps on a sample."""

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchbus._steps import results
from batchbus._steps.call import Form, StepCall
from batchbus._steps.results import Result

_RAMP = np.repeat(np.arange(256, dtype=np.uint8), 3).reshape(1, 256, 3)


class StepRunner:
    def __init__(self, call: StepCall, wanted: str, enter_step: Callable[[int], None]) -> None:
        self._call = call
        self._wanted = wanted
        self._enter_step = enter_step

    def run_tail(self, value: Any) -> list[Result]:
        return results.of(self._after_tail(value), self._wanted, self._call.is_channels_last)

    def _after_tail(self, value: Any) -> Any:
        call = self._call
        if call.tail == len(call.steps) and results.is_list_of_arrays(value):
            return [self._after_tail(each) for each in value]
        has_tail = call.tail < len(call.steps) or call.normalize is not None
        is_picture = results.is_picture(value) or (has_tail and results.is_rgb(value))
        if is_picture and has_tail and self._wanted == "uint8":
            value = results.planes_of(value)  # As natively, bytes skip Normalize.
        elif call.tail < len(call.steps):
            value = self._normalized(self.run(value, range(call.tail, len(call.steps))))
        elif is_picture and call.is_implicit:
            value = results.planes_of(value)
            if value.dtype == np.uint8 and self._wanted != "uint8":
                value = self._normalized(value / np.float32(255))
        else:
            value = self._normalized(value)
        return value

    def run(self, value: object, places: range) -> Any:
        for place in places:
            self._enter_step(place)
            value = self._call.steps[place](value)
        return value

    def _normalized(self, value: Any) -> Any:
        if self._call.normalize is None or results.is_annotation(value):
            return value
        array = np.asarray(value)
        if array.dtype.kind != "f" or array.ndim < 3:
            raise results.UnfitResult(
                "Normalize needs a picture or floats of channels x height x width. "
                "Return one of those"
            )
        mean, std = (np.array(each, array.dtype)[:, None, None] for each in self._call.normalize)
        return (array - mean) / std

    @functools.cached_property
    def table(self) -> Result | None:
        """What the tail makes of each level of each channel, if the server can look that up."""
        if self._call.form not in (Form.PICTURE, Form.TENSOR, Form.TV_IMAGE):
            return None
        return self._table_for(lambda: importlib.import_module("PIL.Image").fromarray(_RAMP))

    @functools.cached_property
    def _takes_arrays(self) -> bool:
        own, table = self._table_for(_RAMP.copy), self.table
        return bool(own and table and own.dtype == table.dtype and (own.array == table.array).all())

    def _table_for(self, ramp: Callable[[], object]) -> Result | None:
        quiet = StepRunner(
            self._call._replace(is_channels_last=False), self._wanted, lambda _: None
        )
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                (table,) = quiet.run_tail(ramp())
        except Exception:  # A sample that meets this error reports it.
            return None
        return table if table.array.shape == (3, 1, 256) and table.array.itemsize <= 4 else None

    def levels_of(self, value: Any) -> tuple[str, NDArray[np.uint8]] | None:
        """If the server can run the tail on this value, return its layout then, and its pixels."""
        if not results.is_rgb(value) or (table := self.table) is None:
            return None
        if results.is_picture(value):
            rows = value.tobytes("raw", "RGBX")  # Pillow's own layout, so it is a plain copy.
            value = np.frombuffer(rows, np.uint8).reshape(value.height, value.width, 4)
        elif not self._takes_arrays:
            return None
        height, width, _ = value.shape
        shape = f"{height} {width} 3" if self._call.is_channels_last else f"3 {height} {width}"
        return f"{table.key} {table.dtype} {shape}", value
