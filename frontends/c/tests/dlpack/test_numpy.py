"""NumPy and libtensorflow share arrays through DLPack, in both directions, with no copy."""

from __future__ import annotations

import ctypes
import os
import unittest
import weakref
from ctypes import c_char_p, c_int, c_void_p, py_object
from typing import Any

import numpy as np

LIBRARY = ctypes.CDLL(os.path.join(os.environ["TENON_BINARIES"], "libtensorflow.so"))
# A capsule keeps the address of its name, so these must stay alive.
FRESH, USED = b"dltensor", b"used_dltensor"
TYPES = ["bool", "int8", "uint16", "int32", "uint64", "float16", "float32", "float64", "complex64"]


def call(name: str, *args: Any, result: Any = c_void_p) -> Any:
    """Call a C function, passing each int as a pointer."""
    function = getattr(ctypes.pythonapi if name.startswith("Py") else LIBRARY, name)
    function.restype = result
    return function(*(c_void_p(arg) if isinstance(arg, int) else arg for arg in args))


STATUS = call("TF_NewStatus")
CONTEXT = call("TFE_NewContext", None, STATUS)


def checked(value: Any) -> Any:
    if call("TF_GetCode", STATUS, result=c_int):
        raise ValueError(call("TF_Message", STATUS, result=c_char_p).decode())
    return value


class Handle:
    """An eager handle that `np.from_dlpack` accepts."""

    def __init__(self, pointer: int) -> None:
        self.pointer = pointer

    @classmethod
    def of(cls, array: Any) -> Handle:
        capsule = py_object(array.__dlpack__())
        managed = call("PyCapsule_GetPointer", capsule, FRESH)
        handle = cls(checked(call("TFE_HandleFromDLPack", managed, STATUS, CONTEXT)))
        call("PyCapsule_SetName", capsule, USED, result=c_int)
        return handle

    def __del__(self) -> None:
        call("TFE_DeleteTensorHandle", self.pointer, result=None)

    def __dlpack__(self, **_: Any) -> Any:
        managed = checked(call("TFE_HandleToDLPack", self.pointer, STATUS))
        return call("PyCapsule_New", managed, FRESH, None, result=py_object)

    def address(self) -> int:
        return int(checked(call("TFE_TensorHandleDevicePointer", self.pointer, STATUS)))

    def apply(self, name: bytes) -> Handle:
        op, output = checked(call("TFE_NewOp", CONTEXT, name, STATUS)), c_void_p()
        call("TFE_OpAddInput", op, self.pointer, STATUS, result=None)
        call("TFE_Execute", op, ctypes.byref(output), ctypes.byref(c_int(1)), STATUS, result=None)
        call("TFE_DeleteOp", op, result=None)
        return Handle(checked(output.value))


class Exchange(unittest.TestCase):
    def test_every_type_goes_there_and_back_in_place(self) -> None:
        for dtype in TYPES:
            with self.subTest(dtype):
                array = np.arange(7).astype(dtype)[1:].reshape(2, 3)
                handle = Handle.of(array)
                back = np.from_dlpack(handle)
                self.assertEqual({handle.address(), back.ctypes.data}, {array.ctypes.data})
                np.testing.assert_array_equal(back, array, strict=True)

    def test_scalars_and_empty_arrays(self) -> None:
        for array in np.array(2.5), np.zeros((0, 3), "int32"):
            np.testing.assert_array_equal(np.from_dlpack(Handle.of(array)), array, strict=True)

    def test_a_result_is_shared_and_outlives_its_handle(self) -> None:
        array = np.arange(1000, dtype="float32")
        squares = Handle.of(array).apply(b"Square")
        address, result = squares.address(), np.from_dlpack(squares)
        del squares
        Handle.of(array).apply(b"Neg")
        self.assertEqual(result.ctypes.data, address)
        np.testing.assert_array_equal(array, np.arange(1000))
        np.testing.assert_array_equal(result, array**2)

    def test_an_array_lives_as_long_as_its_handle(self) -> None:
        array = np.ones(4)
        handle, watcher = Handle.of(array), weakref.ref(array)
        del array
        self.assertIsNotNone(watcher())
        del handle
        self.assertIsNone(watcher())

    def test_a_strided_array_is_refused(self) -> None:
        with self.assertRaisesRegex(ValueError, "make it contiguous"):
            Handle.of(np.ones((3, 4)).T)


if __name__ == "__main__":
    unittest.main()
