"""Transform ops that stop a schedule on a payload that it would lower to an undefined kernel.

A schedule that is written without its payload carries them. Each error is the name of a location,
which is the one way for a transform op to say something of its own.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import bufferization, structured

from xeschedule.kinds.matmul.epilogue import SCALAR_OPS
from xeschedule.kinds.matmul.problem import FLOAT_TYPES
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import element_type
from xeschedule.schedule.handles import Handle, any_op, match, only, run_passes, users_of
from xeschedule.schedule.llvm22.math_calls import CALLED_OPS
from xeschedule.targets import BASE_ALIGNMENT, MAX_HEIGHT, MAX_WIDTH, MIN_WIDTH, PITCH_ALIGNMENT

Predicate = transform.MatchCmpIPredicate
WAY_OUT = "give the schedule its payload=, or use xs.lower"
VIEWS = (
    *(f"tensor.{name}" for name in ("extract_slice", "insert_slice", "pad", "concat", "cast")),
    *(f"tensor.{name}" for name in ("expand_shape", "collapse_shape", "reshape")),
    *(f"memref.{name}" for name in ("subview", "view", "cast", "reinterpret_cast", "transpose")),
    *(f"memref.{name}" for name in ("expand_shape", "collapse_shape", "reshape")),
)
DENSE = (
    f"2-D block loads need a base aligned to {BASE_ALIGNMENT} bytes and a pitch that is a multiple "
    f"of {PITCH_ALIGNMENT}, so each operand must be a whole matrix with the identity layout"
)


def check_operands(function: Handle) -> None:
    """Before tiling; consumes `function`. Tiles divide the rows, so a dense pitch is aligned."""
    with _rule("needs one linalg.matmul, with no batch"):
        matmul = only(match(function, "linalg.matmul"))
    m, n, k = _loop_ranges(matmul)
    with _rule(f"2-D block loads need rows of at least {MIN_WIDTH} bytes in A and B"):
        for size in (n, k):
            transform.match_param_cmpi(size, _number(MIN_WIDTH // 2), Predicate.ge)
    with _rule("2-D block loads address at most 2^24 rows, of at most 2^24 bytes"):
        for size, most in ((m, MAX_HEIGHT), (n, MAX_WIDTH // 4), (k, MAX_WIDTH // 2)):
            transform.match_param_cmpi(size, _number(most), Predicate.le)
    _forbid(match(function, *VIEWS), DENSE)
    _forbid(match(function, "linalg.transpose"), "cannot lay out a transpose")
    _forbid(_strided_accesses(function), DENSE)


def check_vectors(function: Handle, plan: MatmulPlan) -> None:
    """Before outlining: the tiles must be those that the layouts are written for."""
    m, n, k = plan.params.wg_d0, plan.params.wg_d1, plan.params.k
    _forbid(match(function, "vector.transpose"), "cannot lay out a transpose or a column vector")
    maps = ", ".join(f"affine_map<(m, n, k) -> ({axes})>" for axes in ("m, k", "k, n", "m, n"))
    usual = ir.DictAttr.get({"indexing_maps": ir.Attribute.parse(f"[{maps}]")})
    with _rule("needs a matmul with the usual indexing"):
        only(
            structured.structured_match(any_op(), function, ops=["vector.contract"], op_attrs=usual)
        )

    def tiles(name: str, shape: list[int], dtype: str) -> Handle:
        return match(function, name, result=ir.VectorType.get(shape, element_type(dtype)))

    reads = [
        tiles("vector.transfer_read", shape, dtype)
        for shape in ([m, k], [k, n], [m, n], [n])
        for dtype in FLOAT_TYPES
    ]
    known = _count(transform.merge_handles(reads, deduplicate=True))
    with _rule(f"needs matrices or a bias of {', '.join(FLOAT_TYPES)}"):
        every = _count(match(function, "vector.transfer_read"))
        transform.match_param_cmpi(known, every, Predicate.eq)

    arithmetic = sorted(SCALAR_OPS - {"arith.truncf", "arith.select"})
    widened = {"bf16": arithmetic, "f16": [op for op in arithmetic if op.startswith("math.")]}
    for dtype, names in widened.items():
        ops = match(function, *names, result=ir.VectorType.get([m, n], element_type(dtype)))
        _forbid(ops, f"would drop the rounding of arithmetic in {dtype}")


def check_epilogue(kernel: Handle, plan: MatmulPlan) -> None:
    """Before distribution to subgroups: nothing may need one of our rewrites."""
    names = ["math.erf", *CALLED_OPS]
    _forbid(match(kernel, *names), f"stock LLVM {plan.llvm} cannot lower {', '.join(names)}")
    if plan.llvm == 22:
        _forbid(match(kernel, "vector.broadcast"), "stock LLVM 22 cannot lower a bias or a scalar")


def check_device_memory(function: Handle) -> None:
    """Before outlining. No transform op makes a gpu.alloc, so the caller provides all memory."""
    memory = match(function, "memref.alloc", "memref.alloca", "memref.get_global")
    users = users_of(memory)
    for name in ("vector.transfer_read", "vector.transfer_write"):
        on_host = transform.select(any_op(), users, name)
        _forbid(on_host, "a kernel cannot use host memory, so its operands must be arguments")


def _strided_accesses(function: Handle) -> Handle:
    """Some ops if an argument's layout is not the identity, and then the function is ruined.

    No transform op reads a layout, but the conversion to EmitC takes only the identity. So a
    copy of the function is converted. It fails its last test, and is dropped, if nothing is left.
    """
    trial = ir.Operation.create("transform.alternatives", [any_op()], [function], regions=2)
    converting, keeping = (region.blocks.append(any_op()) for region in trial.regions)
    with ir.InsertionPoint(converting):
        copy = run_passes(converting.arguments[0], "convert-elementwise-to-linalg")
        copy = bufferization.OneShotBufferizeOp(
            copy, memcpy_op="linalg.copy", allow_unknown_ops=True
        ).result
        copy = run_passes(
            copy, "convert-linalg-to-loops", "convert-to-emitc filter-dialects=memref"
        )
        harmless = users_of(match(copy, "memref.alloc", "bufferization.to_buffer"))
        left = match(copy, "memref.load", "memref.store")
        both = _count(transform.merge_handles([harmless, left], deduplicate=True))
        transform.match_param_cmpi(both, _count(harmless), Predicate.gt)
        transform.YieldOp([left])
    with ir.InsertionPoint(keeping):
        transform.YieldOp([match(keeping.arguments[0], "emitc.subscript")])  # none
    return trial.result


def _loop_ranges(op: Handle) -> list[Handle]:
    matcher = ir.Operation.create("transform.match.structured", [_integer()] * 3, [op], regions=1)
    body = matcher.regions[0].blocks.append(any_op())
    with ir.InsertionPoint(body):
        ranges = [
            ir.Operation.create(
                "transform.match.structured.dim",
                [_integer()],
                list(body.arguments),
                {"raw_dim_list": ir.DenseI64ArrayAttr.get([loop])},
            ).result
            for loop in range(3)
        ]
        ir.Operation.create("transform.match.structured.yield", [], ranges)
    return list(matcher.results)


def _rule(text: str) -> ir.Location:
    return ir.Location.name(f"{text}; {WAY_OUT}")


def _forbid(ops: Handle, rule: str) -> None:
    count, zero = _count(ops), _number(0)
    with _rule(rule):
        transform.match_param_cmpi(count, zero, Predicate.eq)


def _integer() -> ir.Type:
    return transform.ParamType.get(element_type("i64"))


def _number(value: int) -> Handle:
    return transform.param_constant(_integer(), ir.IntegerAttr.get(element_type("i64"), value))


def _count(ops: Handle) -> Handle:
    return transform.num_associations(_integer(), ops)
