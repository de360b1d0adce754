"""Remove from a kernel in the LLVM dialect what LLVM 22's SPIR-V back end cannot take."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, func, llvm
from mlir.passmanager import PassManager

from xeschedule.mlir_support import find, producer

MAX_VECTOR = 16
MOVES = (
    *("func", "load", "call", "select", "bitcast", "shufflevector", "freeze"),
    *("insertelement", "extractelement", "insertvalue", "extractvalue"),
    *("mlir.constant", "mlir.poison", "mlir.undef", "mlir.zero"),
)
CUTS = ("llvm.shufflevector", "llvm.bitcast")


def legalize(gpu_module: ir.Operation) -> None:
    """Raises ValueError for whatever is left that would crash the translation to LLVM IR."""
    for op in find(gpu_module, *CUTS):
        is_slice = op.name == "llvm.shufflevector" or _is_wide(op.operands[0].type)
        if is_slice and not _is_wide(op.result.type):
            _load_directly(op)
    for op in find(gpu_module):
        _keep_bf16_as_bits(op)
    PassManager.parse("gpu.module(canonicalize, cse)").run(gpu_module)
    for op in find(gpu_module)[:-1]:
        if not op.name.startswith("llvm."):
            raise ValueError(f"{op.name} was not converted to the LLVM dialect")


def _is_wide(type: ir.Type) -> bool:
    return isinstance(type, ir.VectorType) and type.shape[0] > MAX_VECTOR


def _load_directly(piece: ir.Operation) -> None:
    """A block read fills a private array, which upstream loads whole and then takes apart.

    Load each DPAS operand from its own offset instead. That avoids vectors too wide for SPIR-V,
    and shuffles, which Intel's compiler turns into moves. (Scalarizing avoids both too, but then
    it keeps the array in scratch memory.)
    """
    op: ir.Operation | None = piece
    first_bit = 0
    while op and op.name in CUTS:
        if op.name == "llvm.shufflevector":
            mask, source = list(op.attributes["mask"]), op.operands[0].type
            if mask != list(range(mask[0], mask[0] + len(mask))) or mask[-1] >= source.shape[0]:
                return
            first_bit += mask[0] * source.element_type.width
        op = producer(op.operands[0])
    if op is None or op.name != "llvm.load" or not isinstance(op.result.type, ir.VectorType):
        return
    array, unit, type = op.operands[0], op.result.type.element_type, piece.result.type
    units = ir.VectorType.get([type.shape[0] * type.element_type.width // unit.width], unit)
    with ir.InsertionPoint(op):
        address = llvm.getelementptr(array.type, array, [], [first_bit // unit.width], unit, "none")
        value = llvm.load(units, address, alignment=unit.width // 8)
        piece.result.replace_all_uses_with(llvm.bitcast(type, value))


def _keep_bf16_as_bits(op: ir.Operation) -> None:
    """By now bf16 values are only moved about, so i16 serves as well, and needs no extension."""
    i16 = ir.IntegerType.get_signless(16)
    if op.name == "llvm.getelementptr" and str(op.attributes["elem_type"]) == "bf16":
        op.attributes["elem_type"] = ir.TypeAttr.get(i16)
    arguments = [each for region in op.regions for block in region for each in block.arguments]
    for value in (*op.results, *arguments):
        is_vector = isinstance(value.type, ir.VectorType)
        if not isinstance(value.type.element_type if is_vector else value.type, ir.BF16Type):
            continue
        if op.name.removeprefix("llvm.") not in MOVES:
            raise ValueError(f"{op.name} computes in bf16, which SPIR-V lacks here")
        value.set_type(ir.VectorType.get(value.type.shape, i16) if is_vector else i16)
        if op.name == "llvm.mlir.constant":
            op.attributes["value"] = _as_bits(op.attributes["value"], value.type)


def _as_bits(constant: ir.Attribute, type: ir.Type) -> ir.Attribute:
    """By folding a bitcast, since the bindings cannot read the elements of a bf16 vector."""
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        function = func.FuncOp("bits", ([], [type]))
    with ir.InsertionPoint(function.add_entry_block()):
        func.ReturnOp([arith.bitcast(type, arith.ConstantOp(constant.type, constant).result)])
    PassManager.parse("builtin.module(canonicalize)").run(module.operation)
    return find(module, "arith.constant")[0].attributes["value"]
