"""A matmul's spec, read as `out = epilogue(init + a · b, *inputs)`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from xeschedule.kinds.matmul.epilogue import Summary, above, summarize
from xeschedule.kinds.matmul.epilogue_cost import EpilogueCost, cost_of
from xeschedule.kinds.matmul.problem import WEIGHT_BITS, Matmul
from xeschedule.kinds.matmul.weights import Weights
from xeschedule.program.dtypes import FLOATS
from xeschedule.program.expr import Expr, collect
from xeschedule.program.indices import Axis, Symbol, product
from xeschedule.program.loops import Load, Reduce, reduce
from xeschedule.program.ops import apply, arith, convert, is_op
from xeschedule.program.shapes import shape_of, typical
from xeschedule.program.spec import KernelSpec

KIND = "matmul"
ATTRIBUTES = ("precision", "weights", "group_size")  # of a spec, as in `Matmul`


@dataclass(frozen=True)
class Contraction:
    """The spec's axes are those of the batch, then m and n, and the sum runs along k.

    Every load is indexed by plain axes, and by all of the batch's or none. A view's rows are longer
    than the axis if they are padded. M and the batch may have symbols for sizes.
    """

    spec: KernelSpec
    total: Reduce
    a: Load  # [b]mk or [b]km; without b, every matmul of the batch shares it
    b: Load  # [b]kn or [b]nk, likewise
    weights: Weights | None  # With these, `b` is the matrix that they stand for, at their position.
    init: Load | None  # [b]mn of the sum's type; None starts the sum at zero
    inputs: tuple[Load, ...]  # of the epilogue, each along a subsequence of bmn

    @property
    def out(self) -> Load:
        return self.spec.stores[0]

    @property
    def result(self) -> Expr:
        return self.spec.results[0]

    @property
    def batch(self) -> tuple[Axis, ...]:
        return self.spec.axes[:-2]

    @property
    def coordinates(self) -> list[Axis | Symbol]:
        """The variables that the epilogue uses as numbers, as a causal mask does."""
        return [e for e in above(self.result, self.total) if isinstance(e, Axis | Symbol)]

    @property
    def group_loads(self) -> list[Load]:
        """The scales and the zero points of quantized weights."""
        loads = collect(Load, self.total.term.operands[1]) if self.weights else []
        return [load for load in loads if load.source != self.b.source]

    @staticmethod
    def axes_of(load: Load) -> str:
        """Such as mk for a plain A, bnk for a batch of transposed B, and n for a bias."""
        return "".join(dict.fromkeys(str(index)[0] for index in load.indices))

    @functools.cached_property
    def sizes(self) -> dict[str, int]:
        """Of m, n, k, and b if there is a batch. A symbol counts as a typical value."""
        sizes = {axis.name: typical(axis.size) for axis in (*self.spec.axes[-2:], *self.total.axes)}
        return sizes | ({"b": typical(product(shape_of(self.batch)))} if self.batch else {})

    @functools.cached_property
    def summary(self) -> Summary:
        return summarize(self.result, self.total)

    @functools.cached_property
    def epilogue_cost(self) -> EpilogueCost:
        return cost_of(self.result, self.total)

    @functools.cached_property
    def problem(self) -> Matmul:
        """The nearest that flags can ask for, which lacks `summary.others`."""
        added = {self.axes_of(load).removeprefix("b") for load in self.summary.addends}
        return Matmul(
            *(self.sizes[axis] for axis in "mnk"),
            dtype=self.a.dtype,
            out_dtype=self.out.dtype,
            bias="n" in added,
            activation=self.summary.activation,
            accumulate=self.init is not None or "mn" in added,
            transpose_a=self.axes_of(self.a).endswith("km"),
            transpose_b=self.axes_of(self.b).endswith("nk"),
            batch=self.sizes.get("b"),
            **self.spec.attributes,  # type: ignore[arg-type]
        )

    def __str__(self) -> str:
        others = self.summary.others
        return f"{self.problem}, then {' '.join(others)}" if others else str(self.problem)


@functools.lru_cache(maxsize=4096)
def contraction_of(spec: KernelSpec) -> Contraction:
    (total,) = collect(Reduce, *spec.results)
    (a, b), weights = factors_of(total), None
    if name := spec.attributes.get("weights"):
        (k,), per_byte = total.axes, 8 // WEIGHT_BITS[str(name)]
        weights = Weights.of(total.term.operands[1], k, per_byte, a.dtype)
        indices = [k if index == k // per_byte else index for index in weights.packed.indices]
        b = Load(weights.packed.source, a.dtype, indices)
    assert isinstance(a, Load) and isinstance(b, Load)
    inputs = tuple(each for each in above(spec.results[0], total) if isinstance(each, Load))
    init = total.init if isinstance(total.init, Load) else None
    return Contraction(spec, total, a, b, weights, init, inputs)


def factors_of(total: Reduce) -> list[Expr]:
    """Before they are widened to the sum's type."""
    factors = total.term.operands
    return [x.operands[0] if is_op(x, "arith.extf", "arith.extsi") else x for x in factors]


def widened(x: Expr) -> Expr:
    """To the type in which it is summed."""
    if x.dtype in FLOATS:
        return convert(x, "f32")
    return x if x.dtype == "i32" else apply("arith.extsi", "i32", x)


def add(x: Expr, y: Expr) -> Expr:
    return arith("addf" if x.dtype in FLOATS else "addi", x, y)


def sum_of_products(axes: Sequence[Axis], a: Expr, b: Expr, init: Expr) -> Expr:
    suffix = "f" if init.dtype in FLOATS else "i"
    return reduce(f"arith.add{suffix}", axes, arith(f"mul{suffix}", widened(a), widened(b)), init)
