"""Views of a matmul's operands that its kernel can address."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from xeschedule.payloads.planner import Planner
from xeschedule.program.expr import Expr
from xeschedule.program.indices import Axis, divides
from xeschedule.program.loops import Load
from xeschedule.program.shapes import affine, shape_of
from xeschedule.program.spec import View
from xeschedule.program.surfaces import is_surface, least_pitch


@dataclass
class Operands:
    """Each method says whether an expression is a load with such a view, and records that."""

    planner: Planner
    batch: tuple[Axis, ...]
    m: Axis
    n: Axis
    k: Axis
    placed: dict[Load, Load] = field(default_factory=dict)
    are_placed: bool = True  # all that went through `or_copy`

    def factor(self, expr: Expr, k: Axis | None = None) -> bool:
        """A or B, transposed or not. A single row of A counts as not transposed."""
        k = k or self.k
        role, plain = ("b", (k, self.n)) if self.n in expr.free else ("a", (self.m, k))
        orders = [each for each in (plain, plain[::-1]) if each[1].size != 1]
        return any(self._matrix(expr, [*self._batch_of(expr), *each], role) for each in orders)

    def whole(self, expr: Expr) -> bool:
        """The result, or what initializes the accumulator."""
        return self._matrix(expr, [*self.batch, self.m, self.n])

    def input(self, expr: Expr) -> bool:
        """A matrix, a vector or a scalar of the epilogue."""
        axes = [*self._batch_of(expr), *(axis for axis in (self.m, self.n) if axis in expr.free)]
        is_row_of_result = self.m.size == 1 and self.n in axes and self._is_in_place(expr)
        if (self.m in axes and self.n in axes) or is_row_of_result:
            return self._matrix(expr, [*self._batch_of(expr), self.m, self.n])
        view = self._view(expr, axes)
        if view is None or not all(isinstance(step, int) for step in view.strides[-1:]):
            return False
        return self._place(expr, view, axes)

    def or_copy(self, fits: Callable[[Expr], bool], expr: Expr) -> Expr:
        """`expr`, or else a load from a dense copy of it."""
        if fits(expr):
            return expr
        axes = [axis for axis in (*self.batch, self.m, self.n, self.k) if axis in expr.free]
        copy = self.planner.copy(axes, expr)
        self.are_placed &= fits(copy)
        return copy

    def _is_in_place(self, expr: Expr) -> bool:
        return isinstance(expr, Load) and self.planner.is_overwritten(expr.source)

    def _batch_of(self, expr: Expr) -> list[Axis]:
        return list(self.batch) if expr.free.intersection(self.batch) else []

    def _matrix(self, expr: Expr, axes: Sequence[Axis], role: str = "") -> bool:
        view = self._view(expr, axes)
        if view is None or not isinstance(expr, Load) or view.strides[-1] != 1:
            return False
        (*_, rows, columns), buffer = view.shape, self.planner.buffer(expr.source)
        row, pitch = buffer.shape[-1], buffer.allocated_shape[-1]
        is_whole_rows = all(divides(pitch, each) for each in (view.offset, *view.strides[:-1]))
        if buffer.padded_shape and row == columns and is_whole_rows:
            view = replace(view, shape=(*view.shape[:-1], pitch))
        if rows == 1:
            view = replace(view, strides=(*view.strides[:-2], view.shape[-1], 1))
        if is_surface(view) and isinstance(columns, int):
            return self._place(expr, view, axes, role)
        # Padding helps if the rows are the buffer's own, however they are ordered.
        apart = [each for each in (view.offset, *view.strides[:-2]) if each != 0]
        if not isinstance(columns, int) or not all(divides(columns, each) for each in apart):
            return False
        if view.strides[-2] != columns:
            return False
        wanted = max(least_pitch(columns, view.dtype, each // columns) for each in [0, *apart])
        return self.planner.pad(expr.source, columns, wanted) and self._matrix(expr, axes, role)

    def _view(self, expr: Expr, axes: Sequence[Axis]) -> View | None:
        found = affine(self.planner.address(expr), axes) if isinstance(expr, Load) else None
        return found and View(expr.dtype, shape_of(axes), *found)

    def _place(self, load: Expr, view: View, axes: Sequence[Axis], role: str = "") -> bool:
        assert isinstance(load, Load)
        self.placed[load] = self.planner.operand(load, view, axes, role)
        return True
