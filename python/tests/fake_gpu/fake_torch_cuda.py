"""Makes PyTorch in this thread act as on a GPU, if the test driver is in use.

PyTorch's own CUDA code cannot run on that driver. A "CUDA tensor" is here a CPU tensor over the
driver's device memory, and an operation on one runs after all that is in the current stream.
"""

import contextlib
import ctypes
import math
import os
import weakref

import numpy as np
import torch

word = ctypes.c_uint64
_METADATA = {"data_ptr", "view", "__getitem__", "__get__", "__len__", "dim", "detach"}
_streams = {}
_retired = []


def call(device, name, *arguments):
    context = word()
    assert _driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
    _driver.cuCtxPushCurrent_v2(context)
    assert _driver[name](*arguments) == 0, name
    _driver.cuCtxPopCurrent_v2(ctypes.byref(context))


class Stream:
    def __init__(self, device, priority=0, is_default=False):
        self.device, handle = device, word()
        if not is_default:
            call(device, "cuStreamCreate", ctypes.byref(handle), 1)
        self.cuda_stream = handle.value

    def synchronize(self):
        call(self.device, "cuStreamSynchronize", word(self.cuda_stream))


def _current_stream(device=0):
    return _streams.setdefault(device, Stream(device, is_default=True))


@contextlib.contextmanager
def _using(stream):
    before, _streams[stream.device] = _current_stream(stream.device), stream
    try:
        yield
    finally:
        _streams[stream.device] = before


def _device_of(tensor):
    with torch._C.DisableTorchFunction():
        return _driver.fakeDeviceOf(word(tensor.untyped_storage().data_ptr()))


def _over(address, size, owner):
    data = (ctypes.c_ubyte * size).from_address(address)
    data.owner = owner
    return torch.from_numpy(np.frombuffer(data, "uint8"))


class _Allocation:
    def __init__(self, device, size):
        while len(_retired) > 16:  # Work may be queued on the latest ones.
            old_device, old = _retired.pop(0)
            _current_stream(old_device).synchronize()
            call(old_device, "cuMemFree_v2", old)
        self.address = word()
        call(device, "cuMemAlloc_v2", ctypes.byref(self.address), word(size))
        weakref.finalize(self, _retired.append, (device, self.address))


def _empty(shape, dtype, device):
    size = math.prod(shape) * dtype.itemsize
    memory = _Allocation(device, size + 16)
    return _over(memory.address.value, size + 16, memory)[:size].view(dtype).view(shape)


def _transfer(function, device, target, source):
    stream = word(_current_stream(device).cuda_stream)
    addresses = word(target.data_ptr()), word(source.data_ptr())
    if source.nbytes:
        call(device, function, *addresses, word(source.nbytes), stream)
    return target


def _to_gpu(tensor, device=0):
    source = tensor.contiguous()
    target = _empty(source.shape, source.dtype, device)
    _transfer("cuMemcpyHtoDAsync_v2", device, target, source)
    _current_stream(device).synchronize()
    return target


def read_later(tensor, seconds):
    """Queue a kernel that takes that long, and then reads the tensor. Return its getter."""
    if "FAKE_CUDA_LOG" not in os.environ:
        torch.cuda._sleep(int(seconds * 1.5e9))
        return tensor.clone().cpu
    device, result = _device_of(tensor), torch.empty(tensor.shape, dtype=tensor.dtype)
    stream = _current_stream(device)
    call(device, "fakeKernel", word(stream.cuda_stream), word(int(seconds * 1e6)))
    _transfer("cuMemcpyDtoHAsync_v2", device, result, tensor)
    return lambda: stream.synchronize() or result


def _create(function, arguments, device, options):
    if function is torch.empty:
        return _empty(arguments[0], options["dtype"], device)
    interface = arguments[0].__cuda_array_interface__
    (address, read_only), (size,) = interface["data"], interface["shape"]
    assert (function, read_only, interface["typestr"]) == (torch.as_tensor, False, "|u1")
    assert _driver.fakeDeviceOf(word(address)) == device
    return _over(address, size, arguments[0])


class _Mode(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = options or {}, function.__name__
        if str(options.get("device")).startswith("cuda"):
            return _create(function, arguments, torch.device(options["device"]).index, options)
        if name == "cuda":
            return _to_gpu(*arguments)
        tensors = [value for value in (*arguments, *options.values()) if torch.is_tensor(value)]
        devices = {_device_of(tensor) for tensor in tensors}
        if (device := max(devices, default=-1)) < 0:
            return function(*arguments, **options)
        assert len(devices) == 1, f"{name} has tensors on several devices"
        assert name != "numpy", "a CUDA tensor is no numpy array"
        answers = {"is_cuda": True, "device": torch.device("cuda", device)}
        asked = function.__self__.__name__ if name == "__get__" else name
        if asked in answers:
            return answers[asked]
        if name == "cpu":
            source = arguments[0]
            result = torch.empty(source.shape, dtype=source.dtype)
            _transfer("cuMemcpyDtoHAsync_v2", device, result, source)
        if name not in _METADATA:
            _current_stream(device).synchronize()
        return result if name == "cpu" else function(*arguments, **options)


if "FAKE_CUDA_LOG" in os.environ:
    _driver = ctypes.CDLL("libcuda.so.1")
    _driver.cuInit(0)
    torch.cuda.is_available = lambda: True
    torch.cuda.device = contextlib.nullcontext
    torch.cuda.current_device = lambda: 0
    torch.cuda.Stream, torch.cuda.stream, torch.cuda.current_stream = (
        Stream,
        _using,
        _current_stream,
    )
    torch.Tensor.record_stream = lambda _, stream: stream.cuda_stream
    _Mode().__enter__()
