"""Put lowered kernels back into the user's module, as the body of the function they came from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from mlir import ir
from mlir.dialects import arith, bufferization, cf, func, memref

from xeschedule.errors import UnsupportedError
from xeschedule.mlir_support import (
    attributes_of,
    body_of,
    children,
    element_type,
    find,
    index_constant,
    symbol_name,
)
from xeschedule.program.buffers import Buffer
from xeschedule.program.program import Program
from xeschedule.program.spec import Dispatch, View
from xeschedule.schedule.memrefs import memref_type
from xeschedule.schedule.scalars import constant
from xeschedule.schedule.symbols import callers_of, host_arguments, symbols_of
from xeschedule.targets import BASE_ALIGNMENT


def replace_function(
    module: ir.Module, program: Program, launches: Sequence[tuple[Dispatch, ir.Module]]
) -> None:
    """The new function takes a memref for each argument and result, in its allocated shape.

    A function that others call keeps its signature instead. Takes the kernels out of the
    modules of `launches`.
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
        arguments = [
            _viewed(_as_memref(argument), _memref_type(buffer))
            for argument, buffer in zip(new.arguments, exposed, strict=False)
        ]
        results = [
            memref.alloc(_memref_type(each), [], [], alignment=alignment)
            for each in exposed[len(arguments) :]
        ]
        outside = dict(zip((each.name for each in exposed), arguments + results, strict=True))
        # All but the memrefs that are known to be on the device get a copy there.
        staged = [each for i, each in enumerate(exposed) if i in on_host or i >= len(arguments)]
        homes = _homes(program, [dispatch for dispatch, _ in launches])
        internal = [program.buffers[name] for name in dict.fromkeys(homes.values())]
        own = {each.name: _allocate(module, program, each) for each in staged + internal}
        for each in staged:
            outside[each.name] = _viewed(outside[each.name], own[each.name].type)
            if each.access != "write" or each.strides:  # What lies between its elements stays.
                _copy(outside[each.name], own[each.name])
        memory = outside | own | {name: own[home] for name, home in homes.items()}
        for dispatch, lowered in launches:
            _inline(module, lowered, [memory[name] for name in dispatch.buffers])
        for each in staged:
            if each.access != "read":
                _copy(own[each.name], outside[each.name])
        statuses = {
            each: memref.alloca(own[each.name].type, [], [])
            for each in internal
            if each.access == "status"
        }
        for each, copy in statuses.items():
            _copy(own[each.name], copy)
        for value in own.values():
            ir.Operation.create("gpu.dealloc", [], [value])
        for each, copy in statuses.items():
            _raise_failures(copy, each.messages)
        types = new.type.results
        func.ReturnOp([_as_type(value, type) for value, type in zip(results, types, strict=True)])


def _homes(program: Program, dispatches: Sequence[Dispatch]) -> dict[str, str]:
    """For each buffer that is no argument, the one whose memory it uses.

    An intermediate buffer takes over from one of the same type and padding that is dead by then.
    """
    last = {name: at for at, each in enumerate(dispatches) for name in each.buffers}
    homes: dict[str, str] = {}
    vacant: dict[object, list[str]] = defaultdict(list)
    for at, dispatch in enumerate(dispatches):
        used = [program.buffers[name] for name in dict.fromkeys(dispatch.buffers)]
        forms = {each: (each.access, each.dtype, each.shape, each.padded_shape) for each in used}
        for each, form in forms.items():
            if not each.is_argument and each.name not in homes:
                homes[each.name] = vacant[form].pop() if vacant[form] else each.name
        for each, form in forms.items():
            if each.access == "scratch" and last[each.name] == at:
                vacant[form].append(homes[each.name])
    return homes


def _raise_failures(status: ir.Value, messages: Iterable[str]) -> None:
    """The kernels' run-time checks become assertions of the host."""
    failed = memref.load(status, [index_constant(0)] * status.type.rank)
    for number, message in enumerate(messages, 1):
        cf.assert_(
            arith.cmpi(arith.CmpIPredicate.ne, failed, constant(failed.type, number)), message
        )


def _copy(source: ir.Value, destination: ir.Value) -> None:
    ir.Operation.create("gpu.memcpy", [], [destination, source])


def _memref_type(buffer: Buffer) -> ir.MemRefType:
    if buffer.strides is not None:
        return memref_type(View(buffer.dtype, buffer.shape, buffer.strides, buffer.offset))
    return memref_type(View.dense(buffer.dtype, buffer.padded_shape or buffer.caller_shape))


def _as_memref(value: ir.Value) -> ir.Value:
    if isinstance(value.type, ir.RankedTensorType):
        type = ir.MemRefType.get(value.type.shape, value.type.element_type)
        return bufferization.to_buffer(type, value, read_only=True)
    if isinstance(value.type, ir.MemRefType):
        return value
    if value.type == element_type("i1"):
        value = arith.extui(element_type("i8"), value)
    cell = memref.alloca(ir.MemRefType.get([], value.type), [], [])
    memref.store(value, cell, [])
    return cell


def _as_type(value: ir.Value, type: ir.Type) -> ir.Value:
    if isinstance(type, ir.MemRefType):
        return _viewed(value, type)
    if isinstance(type, ir.RankedTensorType):
        value = _viewed(value, ir.MemRefType.get(type.shape, type.element_type))
        return bufferization.to_tensor(type, value, restrict=True, writable=True)
    scalar = memref.load(value, [])
    memref.dealloc(value)
    return scalar if scalar.type == type else arith.trunci(type, scalar)


def _allocate(module: ir.Module, program: Program, buffer: Buffer) -> ir.Value:
    """Device memory for a constant, an intermediate buffer, or a copy of host memory."""
    flat = View.dense(buffer.dtype, buffer.allocated_shape)
    type = memref_type(flat) if buffer.strides else _memref_type(buffer)
    segments = {"operandSegmentSizes": ir.DenseI32ArrayAttr.get([0, 0, 0])}
    memory = ir.Operation.create("gpu.alloc", [type], [], segments).result
    if buffer.data is not None:
        name = _unused(module, f"{program.identifier}_{buffer.name}")
        bits = (data := buffer.allocated_data()).view(f"u{data.itemsize}")
        tensor = ir.RankedTensorType.get(type.shape, type.element_type)
        contents = ir.DenseResourceElementsAttr.get_from_buffer(bits, name, tensor)
        with ir.InsertionPoint.at_block_begin(module.body):
            memref.GlobalOp(
                name, type, sym_visibility="private", initial_value=contents, constant=True
            )
        _copy(memref.get_global(type, name), memory)
    elif buffer.padded_shape or buffer.access == "status":
        ir.Operation.create("gpu.memset", [], [memory, constant(type.element_type, 0)])
    return memory


def _inline(module: ir.Module, lowered: ir.Module, memory: Sequence[ir.Value]) -> None:
    function, *kernels = children(lowered)
    copy = function.clone(ip=False)
    for buffer, value in zip(memory, body_of(copy).arguments, strict=True):
        value.replace_all_uses_with(_viewed(buffer, value.type))
    for op in children(copy)[:-1]:
        ir.InsertionPoint.current.block.append(op)
    copy.erase()
    for kernel in kernels:
        _unused(module, symbol_name(kernel))
        module.operation.attributes["gpu.container_module"] = ir.UnitAttr.get()
        module.body.append(kernel)


def _viewed(memory: ir.Value, type: ir.MemRefType) -> ir.Value:
    """The same memory as another type. Kernels take booleans as bytes, which no cast op can say."""
    if (old := memory.type).element_type != type.element_type:
        alike = ir.MemRefType.get(old.shape, type.element_type, old.layout)
        memory = ir.Operation.create("builtin.unrealized_conversion_cast", [alike], [memory]).result
    if memory.type == type:
        return memory
    strides, offset = type.get_strides_and_offset()
    return memref.reinterpret_cast(type, memory, [], [], [], [offset], type.shape, strides)


def _unused(module: ir.Module, name: str) -> str:
    if name in ir.SymbolTable(module.operation):
        raise UnsupportedError(f"the lowering needs the name @{name}; rename what has it now")
    return name
