"""From the nodes between a sum and a stored value to a kernel's list of steps."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from xeschedule.payloads.epilogue import SCALAR_OPS, SUM, Epilogue, Step
from xeschedule.payloads.problem import ITEM_BYTES
from xeschedule.payloads.reader.folding import evaluate, fold, rounded
from xeschedule.payloads.reader.graph import Node, Ref, post_order
from xeschedule.payloads.reader.layout import is_identity
from xeschedule.payloads.reader.refusal import Refusal

_NOT_EQUAL = 6  # cmpf's "one"


class EpilogueOf:
    """The steps that compute `root` from its host, the inputs that they load, and the seed."""

    def __init__(self, root: Ref, host: Ref, stored: Collection[Node]) -> None:
        self.host, self.stored = host, stored
        self.steps: list[Step] = [SUM]
        self.inputs: list[Ref] = []
        self.init: Ref | None = None
        self.addend = [each.through(host.layout) for each in host.node.operands[2:]]
        for each in self.addend:
            if self._is_loaded(each) and is_identity(each.layout) and each.node.size > 1:
                self.init, self.addend = each, []

        self.index: dict[Ref, int] = {}
        for ref in post_order([root], self._operands):
            self.index[ref] = self._step(ref)

    def _is_loaded(self, ref: Ref) -> bool:
        node = ref.node
        if node.is_constant:  # a wider copy would only take more memory
            return node.op != "arith.extf" or node.size == 1 or node.dtype not in ITEM_BYTES
        return node.op == "argument" or (node in self.stored and ref.host != self.host)

    def _operands(self, ref: Ref) -> list[Ref]:
        if ref == self.host:
            return self.addend
        return [] if self._is_loaded(ref) else ref.operands

    def _step(self, ref: Ref) -> int:
        node, operands = ref.node, tuple(self.index[each] for each in self._operands(ref))
        if ref == self.host:
            return self._add(Step("arith.addf", "f32", (0, *operands))) if operands else 0
        if node.op == "undefined":
            raise Refusal(node.at, "the result depends on this memory, which nothing has written")
        if node.dtype not in (*ITEM_BYTES, "i1"):
            raise Refusal(
                node.at, f"kernels compute in f16, bf16 and f32, not {node.dtype}; use one of those"
            )
        if not self._is_loaded(ref):
            if node.op not in SCALAR_OPS:
                raise Refusal(node.at, f"kernels cannot compute {node.op}; restate it without")
            return self._add(Step(node.op, node.dtype, operands, node.value))
        if node.is_constant and node.size == 1:
            value = fold(node.whole)[0]
            return self._add(
                Step("constant", node.dtype, (), int(value) if node.dtype == "i1" else float(value))
            )
        self.inputs.append(ref)
        loaded = self._add(Step("input", stored_dtype(node), (), len(self.inputs) - 1))
        if node.dtype != "i1":
            return loaded
        zero = self._add(Step("constant", stored_dtype(node), (), 0.0))
        return self._add(Step("arith.cmpf", "i1", (loaded, zero), _NOT_EQUAL))

    def _add(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1


def stored_dtype(node: Node) -> str:
    """A constant mask is stored as ones and zeros."""
    return "f16" if node.dtype == "i1" else node.dtype


def activation_of(epilogue: Epilogue) -> str | None:
    """Told by its values when the inputs are zero, since each can be spelled in many ways."""
    x = np.array([-3, -2, -1, -0.5, 0.5, 1, 2, 8])
    values = [rounded(x, "f32")]
    for step in epilogue[1:]:
        if step.op in ("input", "constant"):
            number = step.value if step.op == "constant" else 0
            values.append(rounded(np.full(x.shape, number), step.dtype))
        else:
            predicate = None if step.value is None else int(step.value)
            operands = [values[index] for index in step.operands]
            values.append(evaluate(step.op, step.dtype, operands, predicate))
    gates = {
        "relu": x > 0,
        "gelu": (1 + evaluate("math.erf", "f64", [x / np.sqrt(2)])) / 2,
        "silu": 1 / (1 + np.exp(-x)),
    }
    found = values[-1].astype(np.float64)
    return next((name for name, g in gates.items() if np.allclose(found, x * g, 0.02, 0.02)), None)
