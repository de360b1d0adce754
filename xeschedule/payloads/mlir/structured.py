"""What any linalg op means, from its indexing maps and its body."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import linalg

from xeschedule.errors import UnsupportedError
from xeschedule.mlir_support import find, producer
from xeschedule.kinds.matmul.problem import INPUT_TYPES, ITEM_BYTES
from xeschedule.payloads.mlir.graph import Node, Ref
from xeschedule.payloads.mlir.layout import Layout, layout_of, repeats, row_major_strides
from xeschedule.payloads.mlir.refusal import Refusal
from xeschedule.payloads.mlir.scalars import Scalars, is_zero

NOT_A_MATMUL = (
    "a reduction that is not a matmul (as in a softmax, a normalization or a sum) is not "
    "supported; end the function before it"
)


@dataclass(frozen=True)
class Loops:
    """An op's loops: those of its first output in that order, then those that it reduces."""

    sizes: dict[int, int]  # by the loop's number
    reduces: bool
    layouts: tuple[Layout, ...]  # of the operands

    @property
    def size(self) -> int:
        return math.prod(self.sizes.values())

    def layout_of_loop(self, loop: int) -> Layout:
        return layout_of((size, int(each == loop)) for each, size in self.sizes.items())


def loops_of(op: ir.Operation, shapes: Sequence[Sequence[int]], outputs: int) -> Loops:
    maps = [ir.AffineMapAttr(each).value for each in linalg.get_indexing_maps(op)]
    sizes: dict[int, int] = {}
    strides: list[dict[int, int]] = []  # of each operand, by loop
    for indexing, shape in zip(maps, shapes, strict=True):
        strides.append({})
        for index, size, stride in zip(
            indexing.results, shape, row_major_strides(shape), strict=True
        ):
            loop = _loop_of(index)
            if loop is None and size == 1 and str(index) == "0":
                continue
            if loop is None or loop in strides[-1] or sizes.setdefault(loop, size) != size:
                raise UnsupportedError(
                    f"indexing by {indexing} (as in a convolution, a pooling or a slice) is not "
                    "supported; each index must be a loop of its own, or 0 where the size is 1"
                )
            strides[-1][loop] = stride
    kept = strides[-outputs]
    sizes = {loop: sizes[loop] for loop in [*kept, *sorted(sizes.keys() - kept.keys())]}
    layouts = [layout_of((n, each.get(loop, 0)) for loop, n in sizes.items()) for each in strides]
    reduces = len(kept) < len(sizes)
    if outputs > 1 and reduces:
        raise UnsupportedError(NOT_A_MATMUL)
    if len(set(layouts[-outputs:])) > 1:
        raise UnsupportedError("outputs with different indexing maps are not supported; split it")
    return Loops(sizes, reduces, tuple(layouts))


def is_fresh(tensor: ir.Value) -> bool:
    """Whether the tensor's destinations lead back to an allocation."""
    while (op := producer(tensor)) and op.name.startswith("linalg.") and len(op.results) == 1:
        tensor = op.operands[len(op.operands) - 1]
    return op is not None and op.name in ("tensor.empty", "bufferization.alloc_tensor")


def _loop_of(index: ir.AffineExpr) -> int | None:
    try:
        return ir.AffineDimExpr(index).position
    except ValueError:
        return None


def matmul(scalars: Scalars, update: Ref, accumulator: Node, init: Ref) -> Ref:
    """The result of a reduction whose every step sets `accumulator` to `update`.

    The sum is in f32 whatever the accumulator's type, and is rounded to that once.
    """
    op = scalars.at
    factors = _factors(update, accumulator)
    if factors is None:
        if not accumulator.dtype.startswith(("f", "bf")) and "matmul" in op.name:
            raise UnsupportedError("an integer matmul is not supported; use f16 or bf16")
        raise UnsupportedError(NOT_A_MATMUL)
    a, b = (factor.unwidened() for factor in factors)
    shares_nothing = init.size > 1 and not repeats(a.layout) and not repeats(b.layout)
    if shares_nothing and not find(op, "arith.mulf", "math.fma"):  # a sum of squares, say
        raise UnsupportedError(NOT_A_MATMUL)
    _check_operands(a, b)
    if init.dtype not in ITEM_BYTES:
        raise UnsupportedError(f"sums are in f32, so outs cannot be {init.dtype}; make it f32")
    if init.node.op == "undefined":
        raise UnsupportedError(
            "the matmul adds to its outs operand, which nothing has written; "
            "set it to zero with linalg.fill first"
        )
    operands = (a, b) if is_zero(init) else (a, b, scalars.convert(init, "f32"))
    return scalars.convert(Node("sum", "f32", init.size, op, operands).whole, init.dtype)


def _factors(update: Ref, accumulator: Node) -> list[Ref] | None:
    def unrounded(ref: Ref) -> Ref:
        rounds = ref.node.op == "arith.truncf" and ref.dtype == accumulator.dtype
        return ref.operands[0] if rounds else ref

    update = unrounded(update)
    if update.node.op == "math.fma" and update.operands[2].unwidened().node is accumulator:
        return update.operands[:2]
    if update.node.op == "arith.addf":
        for total, term in (update.operands, update.operands[::-1]):
            product = unrounded(term.unwidened())
            if total.unwidened().node is accumulator and product.node.op == "arith.mulf":
                if product.dtype not in (accumulator.dtype, "f32", "f64"):
                    raise UnsupportedError(
                        f"each product is rounded to {product.dtype} before it is added, which "
                        "the matrix engines cannot do; extend the factors before multiplying them"
                    )
                return product.operands
    return None


def _check_operands(a: Ref, b: Ref) -> None:
    for node in (a.node, b.node):
        if node.operands and not node.is_constant and node.host is None:
            raise Refusal(
                node.at,
                "elementwise work on an argument before a matmul is not supported; do it outside "
                "the function, or move it after the matmul, where it is fused",
            )
    for operand in (a, b):
        if operand.dtype not in INPUT_TYPES:
            raise UnsupportedError(
                f"an operand is truly {operand.dtype}, but the matrix engines multiply f16 or "
                "bf16, and narrowing it would change the result; convert the model to one of those"
            )
    if a.dtype != b.dtype:
        raise UnsupportedError(
            f"the matrix engines cannot multiply {a.dtype} by {b.dtype}; give both the same type"
        )
