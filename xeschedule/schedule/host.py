"""Put lowered layers back into the user's module, as the body of the function they came from."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, bufferization, func, memref

from xeschedule.errors import UnsupportedError
from xeschedule.mlir_support import (
    attributes_of,
    body_of,
    children,
    element_type,
    find,
    symbol_name,
)
from xeschedule.payloads.dtypes import allocated_data
from xeschedule.payloads.linalg import arguments_of
from xeschedule.payloads.program import Buffer, Program
from xeschedule.schedule.symbols import callers_of, host_arguments, symbols_of
from xeschedule.targets import BASE_ALIGNMENT


def replace_function(module: ir.Module, program: Program, layers: Sequence[ir.Module]) -> None:
    """The new function takes a memref for each argument and result, in its allocated shape.

    A function that others call keeps its signature instead. Takes `layers` apart.
    """
    old = symbols_of(module)[program.name]
    signature = ir.TypeAttr(old.attributes["function_type"]).value
    exposed = [buffer for buffer in program.buffers.values() if buffer.is_argument]
    wanted = ir.FunctionType.get([_memref_type(buffer) for buffer in exposed], [])
    bridged = wanted != signature and bool(callers_of(module, program.name))
    if bridged and (padded := [buffer.name for buffer in exposed if buffer.padded_shape]):
        raise UnsupportedError(
            f"{padded[0]} of @{program.name} has to be padded, which its callers would not do; "
            "lower it in a module without them, or use compile"
        )

    new = func.FuncOp(program.name, signature if bridged else wanted, ip=ir.InsertionPoint(old))
    dropped = ("arg_attrs", "res_attrs") if new.type != signature else ()
    for name, value in attributes_of(old).items():
        if name not in ("function_type", *dropped):
            new.attributes[name] = value
    on_host = host_arguments(module, program.name)
    asked = [each.attributes for each in find(old, "memref.alloc")]
    alignment = max([BASE_ALIGNMENT, *(a["alignment"].value for a in asked if "alignment" in a)])
    old.erase()

    with ir.InsertionPoint(new.add_entry_block()):
        arguments = [_as_memref(argument) for argument in new.arguments]
        results = [
            memref.alloc(_memref_type(each), [], [], alignment=alignment)
            for each in exposed[len(arguments) :]
        ]
        outside = dict(zip((each.name for each in exposed), arguments + results, strict=True))
        # All but the memrefs that are known to be on the device get a copy there.
        staged = [each for i, each in enumerate(exposed) if i in on_host or i >= len(arguments)]
        internal = [each for each in program.buffers.values() if not each.is_argument]
        own = {each.name: _allocate(module, program, each) for each in staged + internal}
        for each in staged:
            if each.access != "write":
                _copy(outside[each.name], own[each.name])
        for index, layer in enumerate(layers):
            _inline(module, new, program, index, layer, outside | own)
        for each in staged:
            if each.access != "read":
                _copy(own[each.name], outside[each.name])
        for value in own.values():
            ir.Operation.create("gpu.dealloc", [], [value])
        types = new.type.results
        func.ReturnOp([_as_type(value, type) for value, type in zip(results, types, strict=True)])


def _copy(source: ir.Value, destination: ir.Value) -> None:
    ir.Operation.create("gpu.memcpy", [], [destination, source])


def _memref_type(buffer: Buffer) -> ir.MemRefType:
    shape = buffer.padded_shape or buffer.declared_shape or buffer.shape
    return ir.MemRefType.get(list(shape), element_type(buffer.dtype))


def _as_memref(value: ir.Value) -> ir.Value:
    if isinstance(value.type, ir.RankedTensorType):
        type = ir.MemRefType.get(value.type.shape, value.type.element_type)
        return bufferization.to_buffer(type, value, read_only=True)
    if isinstance(value.type, ir.MemRefType):
        return value
    cell = memref.alloca(ir.MemRefType.get([], value.type), [], [])
    memref.store(value, cell, [])
    return cell


def _as_type(value: ir.Value, type: ir.Type) -> ir.Value:
    if isinstance(type, ir.RankedTensorType):
        return bufferization.to_tensor(type, value, restrict=True, writable=True)
    return value


def _allocate(module: ir.Module, program: Program, buffer: Buffer) -> ir.Value:
    """Device memory for a constant, for scratch, or for a copy of host memory."""
    type = _memref_type(buffer)
    segments = {"operandSegmentSizes": ir.DenseI32ArrayAttr.get([0, 0, 0])}
    memory = ir.Operation.create("gpu.alloc", [type], [], segments).result
    if buffer.data is not None:
        name = _unused(module, f"{program.layer_name(0)}_{buffer.name}")
        bits = allocated_data(buffer).view(f"u{type.element_type.width // 8}")
        tensor = ir.RankedTensorType.get(type.shape, type.element_type)
        contents = ir.DenseResourceElementsAttr.get_from_buffer(bits, name, tensor)
        with ir.InsertionPoint.at_block_begin(module.body):
            memref.GlobalOp(
                name, type, sym_visibility="private", initial_value=contents, constant=True
            )
        _copy(memref.get_global(type, name), memory)
    elif buffer.padded_shape:
        ir.Operation.create("gpu.memset", [], [memory, arith.constant(type.element_type, 0.0)])
    return memory


def _inline(
    module: ir.Module,
    host: func.FuncOp,
    program: Program,
    index: int,
    layer: ir.Module,
    memory: dict[str, ir.Value],
) -> None:
    function, *kernels = children(layer)
    arguments = arguments_of(program, program.layers[index])
    for argument, value in zip(arguments, body_of(function).arguments, strict=True):
        value.replace_all_uses_with(_viewed(memory[argument.view.buffer], value.type))
    for op in children(function)[:-1]:
        host.entry_block.append(op)
    for kernel in kernels:
        _unused(module, symbol_name(kernel))
        module.operation.attributes["gpu.container_module"] = ir.UnitAttr.get()
        module.body.append(kernel)


def _viewed(memory: ir.Value, type: ir.MemRefType) -> ir.Value:
    if memory.type == type:
        return memory
    strides, _ = type.get_strides_and_offset()
    return memref.reinterpret_cast(type, memory, [], [], [], [0], type.shape, strides)


def _unused(module: ir.Module, name: str) -> str:
    if name in ir.SymbolTable(module.operation):
        raise UnsupportedError(f"the lowering needs the name @{name}; rename what has it now")
    return name
