"""Makes PyTorch act as on a GPU, in this thread and in later ones, if the test driver is in use.

PyTorch's own CUDA code cannot run on that driver. A "CUDA tensor" is here a CPU tensor over the
driver's device memory, and an operation on one runs after all that is in the current stream. Only
what would hold a thread up on a real GPU is logged as a wait. As in PyTorch, freed memory is used
again at once, unless a stream that was recorded on it still has work.
"""

import collections
import ctypes
import functools
import math
import os
import threading
import weakref

import numpy as np
import torch

word = ctypes.c_uint64
_METADATA = {"data_ptr", "view", "movedim", "__getitem__", "__get__", "__len__", "dim", "detach"}
_READS_BACK = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero"}
_SLEEPS_WITHOUT_TIMING = 3
_NOT_READY = 600


class _Current(threading.local):
    def __init__(self):
        self.device, self.streams = 0, {}


_current = _Current()


def attempt(device, name, *arguments):
    context = word()
    if status := _driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device):
        return status
    _driver.cuCtxPushCurrent_v2(context)
    status = _driver[name](*arguments)
    _driver.cuCtxPopCurrent_v2(ctypes.byref(context))
    return status


def call(device, name, *arguments):
    if status := attempt(device, name, *arguments):
        raise RuntimeError(f"CUDA error: {name} gave {status}")


class Stream:
    def __init__(self, device, priority=0, is_default=False):
        self.device, handle = device, word()
        if not is_default:
            call(device, "cuStreamCreate", ctypes.byref(handle), 1)
        self.cuda_stream = handle.value

    def call(self, name, *arguments):
        call(self.device, name, *arguments, word(self.cuda_stream))

    def synchronize(self):
        self.call("cuStreamSynchronize")


def _number(device=None):
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    return _current.device if index is None else index


def _current_stream(device=None):
    return _current.streams.setdefault(_number(device), Stream(_number(device), is_default=True))


class _Block:
    """Memory on a GPU, or pinned memory if it has no stream."""

    freed, cached, by_address = collections.deque(), collections.defaultdict(list), {}
    lock = threading.Lock()

    def __init__(self, key):
        self.key, self.users, self.events, address = key, {}, [], word()
        size, device, stream = key
        if stream is None:
            call(_current.device, "cuMemHostAlloc", ctypes.byref(address), word(size), 0)
        else:
            call(device, "cuMemAlloc_v2", ctypes.byref(address), word(size))
        self.address = address.value
        self.by_address[self.address] = self

    @classmethod
    def take(cls, size, stream):
        size = 1 << max(size, 1).bit_length()
        key = (size, None, None) if stream is None else (size, stream.device, stream.cuda_stream)
        with cls.lock:
            while cls.freed:
                cls.freed.popleft().cache()
            for block in cls.cached[key]:
                if block.is_idle():
                    cls.cached[key].remove(block)
                    return block
            return cls(key)

    def cache(self):
        while self.users:
            stream, event = self.users.popitem()[1], word()
            call(stream.device, "cuEventCreate", ctypes.byref(event), _SLEEPS_WITHOUT_TIMING)
            stream.call("cuEventRecord", event)
            self.events.append((stream.device, event))
        self.cached[self.key].append(self)

    def is_idle(self):
        return all(attempt(gpu, "cuEventQuery", event) != _NOT_READY for gpu, event in self.events)


def _storage_address(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage().data_ptr()


def _record_stream(tensor, stream):
    _Block.by_address[_storage_address(tensor)].users[stream.device, stream.cuda_stream] = stream


def _device_of(tensor):
    return _driver.fakeDeviceOf(word(_storage_address(tensor)))


def _is_pinned(tensor):
    return bool(_driver.fakeIsPinned(word(_storage_address(tensor))))


def _over(address, size, owner=None):
    data = (ctypes.c_ubyte * size).from_address(address)
    data.owner = owner
    return data, torch.from_numpy(np.frombuffer(data, "uint8"))


def _empty(shape, dtype, stream):
    size = math.prod(shape) * dtype.itemsize
    block = _Block.take(size, stream)
    block.events.clear()
    data, tensor = _over(block.address, size + 1)
    weakref.finalize(data, _Block.freed.append, block)
    return tensor[:size].view(dtype).view(shape)


def _copy_of(tensor, stream):
    """Return a tensor with its values and the order of its strides."""
    strides = torch.empty_like(tensor, device="meta").stride()
    copy = _empty(tensor.shape, tensor.dtype, stream).as_strided(tensor.shape, strides)
    return copy.copy_(tensor)


def _transfer(function, stream, target, source):
    if source.nbytes:
        stream.call(function, word(target.data_ptr()), word(source.data_ptr()), word(source.nbytes))
    return target


def _to_gpu(tensor, device=None, non_blocking=False):
    if _device_of(tensor) == _number(device):
        return tensor
    source, stream = tensor.contiguous(), _current_stream(device)
    target = _empty(source.shape, source.dtype, stream)
    _transfer("cuMemcpyHtoDAsync_v2", stream, target, source)
    if _is_pinned(source):
        _record_stream(source, stream)
    if not non_blocking:
        stream.synchronize()
    return target


def work(seconds):
    """Queue a kernel that takes that long."""
    if "FAKE_CUDA_LOG" in os.environ:
        _current_stream().call("fakeKernel", word(int(seconds * 1e6)))
    else:
        torch.cuda._sleep(int(seconds * 1.5e9))


def read_later(tensor, seconds):
    """Queue a kernel that takes that long, and then reads the tensor. Return its getter."""
    result = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
    stream = torch.cuda.current_stream()
    work(seconds)
    if "FAKE_CUDA_LOG" in os.environ:
        _transfer("cuMemcpyDtoHAsync_v2", stream, result, tensor)
    else:
        result.copy_(tensor, non_blocking=True)
    return lambda: stream.synchronize() or result


def _create(function, arguments, device, options):
    stream = _current_stream(device)
    if function is torch.empty:
        return _empty(arguments[0], options["dtype"], stream)
    if function is not torch.as_tensor:
        stream.call("fakeRun")
        return _copy_of(function(*arguments, **options | {"device": "cpu"}), stream)
    interface = arguments[0].__cuda_array_interface__
    (address, read_only), (size,) = interface["data"], interface["shape"]
    assert (read_only, interface["typestr"]) == (False, "|u1")
    assert _driver.fakeDeviceOf(word(address)) == device
    return _over(address, size, arguments[0])[1]


def _on_device(function, arguments, options, device):
    name, stream = function.__name__, _current_stream(device)
    answers = {"is_cuda": True, "device": torch.device("cuda", device)}
    if (asked := function.__self__.__name__ if name == "__get__" else name) in answers:
        return answers[asked]
    assert name != "numpy", "a CUDA tensor is no numpy array"
    if name in _METADATA:
        return function(*arguments, **options)
    stream.call("cuStreamSynchronize" if name in _READS_BACK else "fakeRun")
    if name == "cpu":
        source = arguments[0] if arguments[0].is_contiguous() else None
        source = _copy_of(arguments[0].contiguous(), stream) if source is None else source
        result = torch.empty(source.shape, dtype=source.dtype)
        return _transfer("cuMemcpyDtoHAsync_v2", stream, result, source)
    result = function(*arguments, **options)
    is_new = torch.is_tensor(result) and _device_of(result) < 0
    return _copy_of(result, stream) if is_new else result


class _Mode(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = options or {}, function.__name__
        target = arguments[1] if len(arguments) > 1 else options.get("device")
        if name == "cuda" or (name == "to" and str(target).startswith("cuda")):
            return _to_gpu(*arguments, **options)
        if str(options.get("device")).startswith("cuda"):
            return _create(function, arguments, _number(options["device"]), options)
        if options.get("pin_memory"):
            return _empty(arguments[0], options["dtype"], None)
        if name in _OWN:
            return _OWN[name](*arguments)
        tensors = [value for value in (*arguments, *options.values()) if torch.is_tensor(value)]
        devices = {_device_of(tensor) for tensor in tensors}
        if (device := max(devices, default=-1)) < 0:
            return function(*arguments, **options)
        assert len(devices) == 1, f"{name} has tensors on several devices"
        return _on_device(function, arguments, options, device)


_OWN = {
    "is_pinned": _is_pinned,
    "pin_memory": lambda tensor: _copy_of(tensor, None),
}


def _in_mode(run):
    @functools.wraps(run)
    def wrapper(thread):
        with _Mode():
            run(thread)

    return wrapper


if "FAKE_CUDA_LOG" in os.environ:
    _driver = ctypes.CDLL("libcuda.so.1")
    _driver.cuInit(0)
    torch.cuda.is_available = lambda: True
    torch.cuda.current_device = _number
    torch.cuda.set_device = lambda device: setattr(_current, "device", _number(device))
    torch.cuda.set_stream = lambda stream: _current.streams.update({stream.device: stream})
    torch.cuda.Stream, torch.cuda.current_stream = Stream, _current_stream
    torch.Tensor.record_stream = _record_stream
    threading.Thread.run = _in_mode(threading.Thread.run)
    _Mode().__enter__()
