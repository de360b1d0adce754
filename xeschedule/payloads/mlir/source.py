"""A user's module: parsing it safely, and saying where in its file an op stands."""

from __future__ import annotations

import binascii
import codecs
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, BinaryIO

from mlir import ir

from xeschedule.errors import InputError
from xeschedule.isolation.forks import isolated
from xeschedule.mlir_support import copy_module, find, fresh_context, in_context, try_parsing
from xeschedule.payloads.mlir import advice

BYTECODE_MAGIC = b"ML\xefR"
# MLIR's parser holds a constant's hex digits and two copies of its bytes at once. Constants on
# lines longer than this are therefore decoded here, piece by piece, and MLIR sees an empty
# resource in the place of each.
LONG_LINE = 2**16
_RESOURCE_ENTRY = re.compile(rb'\s*([\w.$]+): "0x[0-9A-Fa-f]{8}(?=[^"]*$)')
_DENSE = b'dense<"0x'
# For messages only: a `loc(...)` after an op, which hides the op's line from the bindings.
_FLAT = rb'"(?:[^"\\\n]|\\.)*"|[^()"\n]'
_LOCATION = re.compile(
    rb"(?<!=) loc" + reduce(lambda x, _: rb"\((?:%b|%b)*\)" % (_FLAT, x), range(6), b"(?!)")
)
_OWN_FILE = "-"  # what MLIR calls the text that it is parsing


@dataclass(frozen=True)
class Blob:
    """Hex digits that were kept from the parser, which got `text[start:end]` in their place."""

    data: bytearray
    start: int
    end: int  # beyond `start` if they were a dense attribute's, and not a resource's


@dataclass(frozen=True)
class Source:
    name: str
    module: ir.Module
    text: bytes | None = field(default=None, repr=False)  # None for a module given as such
    blobs: Mapping[str, Blob] = field(default_factory=dict, repr=False)

    @staticmethod
    def of_module(module: ir.Module) -> Source:
        """Takes a copy, since the caller may go on to change the module."""
        try:
            module.operation.verify()
        except ir.MLIRError as error:
            raise _invalid("<module>", error) from None
        return Source("<module>", copy_module(module))

    @staticmethod
    def of_file(file: BinaryIO, name: str) -> Source:
        text, blobs = _split(file, name)
        if not text.strip():
            raise InputError(f"{name} is empty; it should hold an MLIR module")
        if b"\0" in text and not text.startswith(BYTECODE_MAGIC):
            raise InputError(f"{name} is neither MLIR text in UTF-8 nor MLIR bytecode")
        if _crashes_parser(text):
            if text.startswith(BYTECODE_MAGIC):
                raise InputError(f"{name}: invalid MLIR. {advice.for_bytecode(text)}")
            raise InputError(
                f"{name}: invalid MLIR: it crashes the parser; see whether the file was cut short, "
                "nests very deeply or has a shape whose size overflows 64 bits"
            )
        return _parse(name, text, blobs)

    def whole_module(self) -> ir.Module:
        if self.text is None:
            return copy_module(self.module)
        pieces, start = [], 0
        for blob in self.blobs.values():
            opening = _DENSE if blob.end > blob.start else b""
            pieces += [self.text[start : blob.start], opening, binascii.hexlify(blob.data)]
            pieces += [b'"'] * bool(opening)
            start = blob.end
        with in_context() as context:
            return _parse_in(context, b"".join([*pieces, self.text[start:]]))

    def where(self, op: ir.Operation) -> str:
        """FILE:LINE, as nearly as it is known."""
        if self.text is not None and b" loc(" in self.text:
            try:
                bare = _parse_in(_new_context(), _LOCATION.sub(b"", self.text))
                op = find(bare)[find(self.module).index(op)]
            except (ir.MLIRError, IndexError):
                pass
        return _place(self.name, op.location)

    def __reduce__(self) -> tuple[Any, ...]:
        text = self.text
        if text is None:
            self.module.operation.write_bytecode(stream := io.BytesIO())
            text = stream.getvalue()
        return _parse, (self.name, text, self.blobs)


def _split(file: BinaryIO, name: str) -> tuple[bytes, dict[str, Blob]]:
    """The file without its byte-order mark and its long resources, and those resources."""
    text = io.BytesIO()
    blobs: dict[str, Blob] = {}
    line = file.readline(LONG_LINE).removeprefix(codecs.BOM_UTF8)
    if line.startswith(BYTECODE_MAGIC):
        return line + file.read(), blobs
    in_resources = False
    while line:
        in_resources |= line.strip() == b"dialect_resources: {"
        if len(line) == LONG_LINE:
            head, dense, digits = line.rpartition(_DENSE)
            if in_resources and (entry := _RESOURCE_ENTRY.match(line)):
                text.write(entry[0])
                data, line = _decode_hex(line[entry.end() :], file, name)
                blobs[entry[1].decode()] = Blob(data, text.tell(), text.tell())
                line = b'"' + line
            elif dense and b'"' not in digits and b"//" not in head:
                key, start = f"xeschedule.lifted{len(blobs)}", text.tell() + len(head)
                text.write(head + f"dense_resource<{key}".encode())
                data, line = _decode_hex(digits, file, name)
                blobs[key] = Blob(data, start, text.tell())
        text.write(line)
        line = file.readline(LONG_LINE)
    return text.getvalue(), blobs


def _decode_hex(digits: bytes, file: BinaryIO, name: str) -> tuple[bytearray, bytes]:
    """The bytes up to the closing quote, and the text after it."""
    data = bytearray()
    try:
        while (end := digits.find(b'"')) < 0 and (more := file.readline(LONG_LINE)):
            even = len(digits) & ~1
            data += binascii.unhexlify(digits[:even])
            digits = digits[even:] + more
        if end >= 0:
            data += binascii.unhexlify(digits[:end])
            return data, digits[end + 1 :]
    except binascii.Error:
        pass
    raise InputError(f"{name}: a constant's hex digits are damaged or cut short; export it again")


def _new_context() -> ir.Context:
    context = fresh_context()
    context.allow_unregistered_dialects = True
    return context


def _parse_in(context: ir.Context, text: bytes) -> ir.Module:
    """Front ends leave attributes of their own dialects behind, and those do no harm."""
    allowed, context.allow_unregistered_dialects = context.allow_unregistered_dialects, True
    try:
        return ir.Module.parse(text, context)
    finally:
        context.allow_unregistered_dialects = allowed


def _parse(name: str, text: bytes, blobs: Mapping[str, Blob]) -> Source:
    try:
        return Source(name, _parse_in(_new_context(), text), text, blobs)
    except ir.MLIRError as error:
        failure = error
    if text.startswith(BYTECODE_MAGIC):
        raise InputError(f"{_invalid(name, failure)}. {advice.for_bytecode(text)}")
    try:
        _parse_in(_new_context(), _LOCATION.sub(b"", text))
    except ir.MLIRError as error:
        failure = error
    raise _invalid(name, failure)


def _crashes_parser(text: bytes) -> bool:
    """Try it in another process: MLIR meets some malformed input with an assertion."""
    try:
        isolated(try_parsing, text)
    except RuntimeError:
        return True
    return False


def _invalid(name: str, error: ir.MLIRError) -> InputError:
    for diagnostic in error.error_diagnostics:
        try:
            message = diagnostic.message.partition("\n")[0][:400]
        except UnicodeDecodeError:
            message = "the text is not UTF-8"
        message = advice.for_diagnostic(message)
        return InputError(f"{_place(name, diagnostic.location)}: invalid MLIR: {message}")
    return InputError(f"{name} is not valid MLIR")


def _place(name: str, location: ir.Location) -> str:
    for each in _file_locations(location):
        if each.filename != _OWN_FILE:
            return f"{name} (from {each.filename}:{each.start_line})"
        if each.start_line:
            return f"{name}:{each.start_line}"
    return name


def _file_locations(location: ir.Location) -> Iterator[ir.Location]:
    if location.is_a_file():
        yield location
    elif location.is_a_name():
        yield from _file_locations(location.child_loc)
    elif location.is_a_callsite():
        yield from _file_locations(location.callee)
    elif location.is_a_fused():
        for each in location.locations:
            yield from _file_locations(each)
