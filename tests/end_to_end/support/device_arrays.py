"""As much of a GPU framework as DLPack needs, on the driver alone: arrays on a card, and a stream of their own."""

import ctypes
from ctypes import byref, c_int, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p

import numpy as np

DRIVER = ctypes.CDLL("libcuda.so.1")
KINDS = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
NAME = b"dltensor"
exported = []
moved = {"to_device": 0, "to_host": 0}  # the bytes that this module has sent over the bus


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("kind", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("manager", c_void_p),
        ("deleter", c_void_p),
    )


def call(name, *arguments):
    assert getattr(DRIVER, name)(*arguments) == 0, name


def made_by(name, *arguments):
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def enter(card):
    call("cuInit", 0)
    call("cuCtxSetCurrent", made_by("cuDevicePrimaryCtxRetain", c_int(card)))


def download(card, address, count, stream):
    enter(card)
    memory = np.empty(count, "u1")
    call("cuMemcpyAsync", c_uint64(memory.ctypes.data), c_uint64(address), c_size_t(count), stream)
    call("cuStreamSynchronize", stream)
    moved["to_host"] += count
    return memory


class OnGpu:
    """`view` makes a view of a NumPy array, which this then is of the copy on the card. The upload is only queued."""

    def __init__(self, values, card=0, view=lambda whole: whole, kind=None):
        self._whole, self._card, self._view = np.array(values, order="C"), card, view
        self._kind = KINDS[self._whole.dtype.kind] if kind is None else kind
        self.shape = view(self._whole).shape
        enter(card)
        self._stream = made_by("cuStreamCreateWithPriority", 1, 0)
        self._address = made_by("cuMemAlloc_v2", c_size_t(self._whole.nbytes)).value
        source, count = c_uint64(self._whole.ctypes.data), c_size_t(self._whole.nbytes)
        call("cuMemcpyAsync", c_uint64(self._address), source, count, self._stream)
        moved["to_device"] += self._whole.nbytes

    def viewed(self, view):
        other = object.__new__(OnGpu)
        other.__dict__.update(self.__dict__, _view=view, shape=view(self._whole).shape)
        return other

    def __dlpack_device__(self):
        return 2, self._card

    def __dlpack__(self, *, stream):
        enter(self._card)
        event = made_by("cuEventCreate", 2)
        call("cuEventRecord", event, self._stream)
        call("cuStreamWaitEvent", c_void_p(stream), event, 0)
        part = self._view(self._whole)
        lengths = c_int64 * part.ndim
        tensor = Tensor(self._address, (2, self._card), part.ndim, self._kind, 8 * part.itemsize, 1)
        tensor.shape = lengths(*part.shape)
        tensor.strides = lengths(*(stride // part.itemsize for stride in part.strides))
        tensor.byte_offset = part.ctypes.data - self._whole.ctypes.data
        exported.append(tensor)
        return new_capsule(ctypes.addressof(tensor), NAME, None)

    def numpy(self):
        memory = download(self._card, self._address, self._whole.nbytes, self._stream)
        return self._view(memory.view(self._whole.dtype).reshape(self._whole.shape))


def taken(array, card=0):
    """The values of a packed array of floats that is on this card, by DLPack alone."""
    assert array.__dlpack_device__() == (2, card)
    enter(card)
    stream = made_by("cuStreamCreateWithPriority", 1, 0)
    capsule = array.__dlpack__(stream=stream.value)
    tensor = Tensor.from_address(capsule_pointer(capsule, NAME))
    assert (*tensor.device, tensor.kind) == (2, card, KINDS["f"])
    shape = tensor.shape[: tensor.ndim]
    memory = download(card, tensor.data + tensor.byte_offset, int(np.prod(shape)) * tensor.bits // 8, stream)
    return memory.view(f"f{tensor.bits // 8}").reshape(shape)
