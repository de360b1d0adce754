"""From the workgroup to the lanes, for a kernel whose subgroups each take some rows of every tile.

LLVM 22 distributes neither a reduction along a row nor the broadcast of its result, so this stands
in for its three passes. Each value is cut into pieces of 8 × 16, a column to a lane, as they are
needed. That order keeps few of them alive at a time.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from enum import Enum, auto

from mlir import ir
from mlir.dialects import arith, gpu, llvm, scf, vector

from xeschedule.kinds.attention.plan import AttentionPlan, attention_gap
from xeschedule.kinds.attention.rewrites.blocks import WIDTH, Blocks, plus
from xeschedule.kinds.attention.rewrites.lane_ops import (
    across_lanes,
    applied,
    as_column,
    elements,
    from_elements,
    from_lane,
    gather,
    high_halves,
    is_high_half,
    is_vector,
)
from xeschedule.kinds.attention.rewrites.prefetches import prefetch_layout
from xeschedule.mlir_support import (
    body_of,
    children,
    element_type,
    find,
    index_constant,
    producer,
)
from xeschedule.program.expr import post_order
from xeschedule.schedule.plan import rewrite
from xeschedule.targets import DPAS_K, DPAS_M, LANES, MAX_BLOCK_ROWS


class Along(Enum):
    ROWS = auto()  # 8 of the subgroup's rows, in a lane's vector
    COLUMNS = auto()  # 16 columns, one to a lane
    ROW_LANES = auto()  # up to 16 of the subgroup's rows, one to a lane: for a row's statistics


# A piece of a vector: how each dimension lies, and where along it the piece starts. Its value is a
# vector of 8, or a scalar where it is the same in all the rows.
Piece = tuple[tuple[Along, int], ...]

# maxnum drops a NaN, which then shows in its own weight.
COMBINERS = {"#vector.kind<add>": arith.addf, "#vector.kind<maxnumf>": llvm.intr_maxnum}


@rewrite(attention_gap)
def distribute_to_lanes(module: ir.Module, plan: AttentionPlan) -> None:
    (kernel,) = find(module, "gpu.func")
    distribution = _Distribution(kernel, plan)
    distribution.rewrite_body(kernel)
    for op in reversed(distribution.replaced):
        op.erase()


class _Distribution:
    def __init__(self, kernel: ir.Operation, plan: AttentionPlan) -> None:
        self.plan, self.rows, self.blocks = plan, plan.params.sg_queries, Blocks()
        self.replaced: list[ir.Operation] = []
        self.pieces: dict[tuple[object, ...], ir.Value] = {}
        self.cursors: dict[ir.Operation, ir.Operation] = {}  # how far each body has been rewritten
        with ir.InsertionPoint.at_block_begin(body_of(kernel)):
            self.subgroup, self.lane = gpu.subgroup_id(), gpu.lane_id()
            self.first_row = arith.muli(self.subgroup, index_constant(self.rows))

    def rewrite_body(self, owner: ir.Operation) -> None:
        for op in children(owner):
            self.cursors[owner] = op
            if op.name.startswith("xegpu.") or any(map(is_vector, op.results)):
                self.replaced.append(op)
            with ir.InsertionPoint(op):
                if op.name == "scf.for":
                    self.rewrite_loop(op)
                elif op.name == "xegpu.store_nd":
                    for at in self.tiles(op.operands[0]):
                        value = as_column(self.piece(op.operands[0], at))
                        self.blocks.store(op, value, plus(self.first_row, at[0][1]), at[1][1])
                elif op.name == "xegpu.prefetch_nd":
                    layout = prefetch_layout(op, self.plan)
                    element = element_type(self.plan.form.k.dtype)
                    self.blocks.prefetch(op, self.subgroup, layout, element)

    def rewrite_loop(self, old: ir.Operation) -> None:
        (counter, *carried), end = body_of(old).arguments, children(old)[-1]
        lower, upper, step, *inits = old.operands
        slots: list[tuple[int, Piece]] = []
        for position, value in enumerate(carried):
            if value.type.rank == 1:  # The statistics are made first, which frees the scores.
                slots[:0] = [(position, (rows,)) for rows in self.spans(Along.ROW_LANES)]
            else:
                slots += [(position, at) for at in self.tiles(value)]

        def state(values: Sequence[ir.Value]) -> list[ir.Value]:
            return [(self.column if at[1:] else self.piece)(values[n], at) for n, at in slots]

        new = scf.ForOp(lower, upper, step, state(inits))
        self.cursors[old.parent] = new.operation
        for (n, at), inner, outer in zip(slots, new.inner_iter_args, new.results, strict=True):
            self.pieces[carried[n], at], self.pieces[old.results[n], at] = inner, outer
        counter.replace_all_uses_with(new.induction_variable)
        for op in children(old):
            new.body.append(op)
        self.rewrite_body(new.operation)
        with ir.InsertionPoint(end):
            scf.YieldOp(state(list(end.operands)))
        end.erase()

    def spans(self, along: Along) -> list[tuple[Along, int]]:
        return [
            (along, row) for row in range(0, self.rows, DPAS_M if along is Along.ROWS else LANES)
        ]

    def tiles(self, value: ir.Value) -> list[Piece]:
        columns = range(0, value.type.shape[1], LANES)
        return [(rows, (Along.COLUMNS, at)) for at in columns for rows in self.spans(Along.ROWS)]

    def column(self, value: ir.Value, at: Piece) -> ir.Value:
        return as_column(self.piece(value, at))

    def piece(self, value: ir.Value, at: Piece) -> ir.Value:
        """Made once, in the body that defines the value, just ahead of what first needs it."""
        if not is_vector(value):
            return value
        if (value, at) not in self.pieces:
            op = producer(value)
            if op is None:
                raise ValueError("a loop's argument is used in another form than it is carried in")
            with ir.InsertionPoint(self.cursors[op.parent]):
                self.pieces[value, at] = self.make(op, value, at)
        return self.pieces[value, at]

    def make(self, op: ir.Operation, value: ir.Value, at: Piece) -> ir.Value:
        element, (along, start) = value.type.element_type, at[0]
        if op.name == "arith.constant":
            splat = {"value": op.attributes["value"].get_splat_value()}
            return ir.Operation.create(op.name, [element], [], splat).result
        if op.name == "vector.broadcast":
            source = op.operands[0]
            return self.piece(source, at[len(at) - source.type.rank :] if is_vector(source) else ())
        if (
            along is Along.ROWS
            and str(element) == "f32"
            and (len(at) == 1 or _is_of_statistics(op))
        ):
            columns = [(Along.COLUMNS, 0) for _ in at[1:]]
            packed = self.piece(value, ((Along.ROW_LANES, start - start % LANES), *columns))
            return from_elements([from_lane(packed, start % LANES + n) for n in range(DPAS_M)])
        if op.name == "vector.multi_reduction":
            return self.reduce(op, at)
        if op.name == "vector.transpose":
            return self.piece(op.operands[0], at[::-1])
        if op.name == "vector.step":
            return self.indices(along, start)
        if op.name == "xegpu.dpas":
            self.multiply(op)
            return self.pieces[value, at]
        if op.name == "xegpu.load_nd":
            return self.loaded(op, start, at[1][1], is_b=False)
        if op.name == "xegpu.load":
            return gather(op.operands[0], self.piece(op.operands[1], at), element)
        if is_high_half(op):
            return high_halves(self.column(op.operands[0].owner.operands[0], at))
        if not op.name.startswith(("arith.", "math.")):
            raise ValueError(f"{op.name} cannot be distributed to lanes")
        return self.elementwise(op, [self.piece(each, at) for each in op.operands])

    def elementwise(self, op: ir.Operation, operands: list[ir.Value]) -> ir.Value:
        """Pieces that have the same operands, as those of a broadcast do, are one."""
        key = (op, *operands)
        if key not in self.pieces:
            self.pieces[key] = applied(op, operands)
        return self.pieces[key]

    def indices(self, along: Along, start: int) -> ir.Value:
        if along is Along.COLUMNS:
            return plus(self.lane, start)
        if along is Along.ROWS:
            return from_elements([plus(self.first_row, start + row) for row in range(DPAS_M)])
        row = arith.remui(self.lane, index_constant(min(self.rows, LANES)))
        return arith.addi(plus(self.first_row, start), row)

    def reduce(self, op: ir.Operation, at: Piece) -> ir.Value:
        """First each lane's own columns, then the lanes."""
        source, initial = op.operands
        combine, start = COMBINERS[str(op.attributes["kind"])], at[0][1]
        rows = []
        for row in range(start, min(start + LANES, self.rows), DPAS_M):
            pieces = [
                self.column(source, ((Along.ROWS, row), (Along.COLUMNS, column)))
                for column in range(0, source.type.shape[1], LANES)
            ]
            rows += elements(functools.reduce(combine, pieces))
        return combine(across_lanes(rows, self.lane, combine), self.piece(initial, at))

    def multiply(self, dpas: ir.Operation) -> None:
        """All of a product, in an order that uses up each load before the next."""
        a, b, c = dpas.operands
        load, (depth, columns) = b.owner.operation, b.type.shape
        is_transposed = load.name == "vector.transpose"
        steps = [(k, n) for k in range(0, depth, DPAS_K) for n in range(0, columns, LANES)]
        if is_transposed:
            load = load.operands[0].owner.operation
            steps.sort(key=lambda step: (step[0] // WIDTH, step[1]))
        else:
            steps.sort(key=lambda step: step[1] // WIDTH)
        for k, n in steps:
            if is_transposed:
                operand = self.blocks.load_transposed(load, n, k)
            else:
                operand = self.loaded(load, k, n, is_b=True)
            for rows in self.spans(Along.ROWS):
                at = (rows, (Along.COLUMNS, n))
                total = self.pieces[dpas.result, at] if k else self.column(c, at)
                operands = [self.column(a, (rows, (Along.COLUMNS, k))), operand, total]
                self.pieces[dpas.result, at] = ir.Operation.create(
                    dpas.name, [total.type], operands
                ).result

    def loaded(self, load: ir.Operation, row: int, column: int, is_b: bool) -> ir.Value:
        """A DPAS operand, out of the largest 2-D block load that holds it."""
        rows = min(load.result.type.shape[0] if is_b else self.rows, MAX_BLOCK_ROWS)
        top, left = row - row % rows, column - column % WIDTH
        if (load, top, left) not in self.pieces:
            blocks = min(load.result.type.shape[1] - left, WIDTH) // LANES
            with ir.InsertionPoint(self.cursors[load.parent]):
                first = index_constant(top) if is_b else plus(self.first_row, top)
                self.pieces[load, top, left] = self.blocks.load(
                    load, first, left, rows, blocks, is_b
                )
        block, start = self.pieces[load, top, left], (column - left) // LANES * rows + row - top
        return vector.shuffle(
            block, block, list(range(start, start + (DPAS_K if is_b else DPAS_M)))
        )


def _is_of_statistics(op: ir.Operation) -> bool:
    """Whether it is arithmetic on a tile that is the same all along each row.

    That is done with a row in each lane. Done on broadcast values, it takes eight times the
    instructions, and Intel's compiler crashes on a comparison.
    """

    def is_arithmetic(op: ir.Operation | None) -> bool:
        return op is not None and op.name.startswith(("arith.", "math."))

    def operands(op: ir.Operation | None) -> list[ir.Operation | None]:
        return list(map(producer, op.operands)) if op and is_arithmetic(op) else []

    def spreads_rows(op: ir.Operation | None) -> bool:
        source = producer(op.operands[0]) if op and op.name == "vector.transpose" else None
        return source is not None and source.name == "vector.broadcast"

    found = list(post_order([op], operands))
    leaves = [each for each in found if not is_arithmetic(each)]
    return is_arithmetic(op) and bool(leaves) and all(map(spreads_rows, leaves))
