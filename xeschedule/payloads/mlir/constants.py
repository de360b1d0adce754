"""The elements of a module's constants, as NumPy arrays."""

from __future__ import annotations

import ctypes
import io
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mlir import _mlir_libs, ir

from xeschedule.errors import InputError, UnsupportedError
from xeschedule.mlir_support import in_context
from xeschedule.payloads.mlir.source import BYTECODE_MAGIC, Blob
from xeschedule.program.dtypes import ITEM_BYTES, Array, numpy_type

_RESOURCE_SECTION = 5  # of MLIR's bytecode


def elements_of(attribute: ir.Attribute, blobs: Mapping[str, Blob]) -> Array:
    """Of a scalar, dense, splat or dense_resource attribute. Do not write to them."""
    attribute = attribute.maybe_downcast()
    if isinstance(attribute, ir.BoolAttr):
        return np.array(attribute.value)
    if isinstance(attribute, ir.FloatAttr | ir.IntegerAttr):
        return np.array(attribute.value).astype(_numpy_type(attribute.type))
    is_dense = isinstance(attribute, ir.DenseElementsAttr)
    if not is_dense and not str(attribute).startswith("dense_resource<"):
        raise UnsupportedError("only dense and dense_resource constants are supported")

    shape, dtype = tuple(attribute.type.shape), _numpy_type(attribute.type.element_type)
    size = math.prod(shape) * dtype.itemsize
    if not is_dense:
        name = str(attribute).removeprefix("dense_resource<").rpartition("> : ")[0]
        data = blobs[name].data if name in blobs else _resource_bytes(attribute)
        if dtype == np.bool_ and len(data) != size and len(data) == -(-size // 8):
            data = np.unpackbits(np.frombuffer(data, np.uint8), count=size, bitorder="little").data
        if len(data) != size:
            raise InputError(
                f"resource {name} holds {len(data)} bytes where {attribute.type} needs {size}; "
                "export the module with its weights, not elided"
            )
        return np.frombuffer(data, dtype).reshape(shape)
    if attribute.is_splat:
        return np.broadcast_to(elements_of(attribute.get_splat_value(), blobs), shape)
    if dtype == np.bool_:
        return np.array(attribute)
    return np.frombuffer(_dense_bytes(attribute, size), dtype).reshape(shape)


def _numpy_type(type_: ir.Type) -> np.dtype[Any]:
    if str(type_) not in ITEM_BYTES:
        raise UnsupportedError(f"constants of type {type_} are not supported")
    return numpy_type(str(type_))


def _dense_bytes(attribute: ir.Attribute, size: int) -> bytes:
    """Through MLIR's C API, because the bindings' buffer protocol has no bf16."""
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    library = ctypes.CDLL(str(Path(_mlir_libs.__file__).with_name("libMLIRPythonCAPI.so")))
    raw_data = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(
        ("mlirDenseElementsAttrGetRawData", library)
    )
    address = raw_data(unwrap(attribute._CAPIPtr, b"mlir.ir.Attribute._CAPIPtr"))
    return bytes((ctypes.c_char * size).from_address(address))


def _resource_bytes(attribute: ir.Attribute) -> memoryview:
    """The bindings cannot read a resource, but they can write bytecode that holds only it."""
    with in_context(attribute.context):
        holder = ir.Module.create()
        holder.operation.attributes["xeschedule.data"] = attribute
        holder.operation.write_bytecode(stream := io.BytesIO())

    def number() -> int:
        first = stream.read(1)
        if first == b"\0":
            return int.from_bytes(stream.read(8), "little")
        length = (first[0] & -first[0]).bit_length()
        return int.from_bytes(first + stream.read(length - 1), "little") >> length

    stream.seek(len(BYTECODE_MAGIC))
    number()  # the version
    while stream.read(1) != b"\0":  # the producer's name
        pass
    while header := stream.read(1):
        length = number()
        if header[0] & 0x80:
            alignment = number()
            stream.seek(-stream.tell() % alignment, io.SEEK_CUR)
        end = stream.tell() + length
        if header[0] & 0x7F == _RESOURCE_SECTION and length:
            number()  # the blob's alignment; the blob itself ends the section
            start = end - number()
            return stream.getbuffer()[start:end]
        stream.seek(end)
    return memoryview(b"")
