"""What follows from the types of A and B.

Every tile counts elements, and every product goes in pieces of 8×16×16, whatever the type. Upstream
distributes only 16-bit operands well, so `rewrites/operands.py` converts the others.
"""

from __future__ import annotations

from xeschedule.errors import UnsupportedError
from xeschedule.kinds.matmul.problem import WEIGHT_BITS, Matmul
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.targets import DPAS_K, LINE_BYTES, Target

OPERAND_BYTES = 32  # along K, in one lane's part of a DPAS operand


def bits(problem: Matmul, operand: str) -> int:
    """Of one element of "a" or "b" in memory."""
    if operand == "b" and problem.weights:
        return WEIGHT_BITS[problem.weights]
    return 8 * ITEM_BYTES[problem.dtype]


def is_converted(problem: Matmul, operand: str) -> bool:
    return bits(problem, operand) != 16


def is_transposed(problem: Matmul, operand: str) -> bool:
    return problem.transpose_a if operand == "a" else problem.transpose_b


def column_bits(problem: Matmul, operand: str) -> int:
    """From one element to the next along a row in memory. Only K is ever packed."""
    is_along_n = operand == "b" and not problem.transpose_b
    return max(bits(problem, operand), 8 if is_along_n else 0)


def line(problem: Matmul, operand: str) -> int:
    """The elements along a row in one cache line, which is the widest that a prefetch can be."""
    return 8 * LINE_BYTES // column_bits(problem, operand)


def k_unit(problem: Matmul) -> int:
    """The least K step that is whole loads of B."""
    return max(DPAS_K, 8 * OPERAND_BYTES // bits(problem, "b"))


def piece_time(problem: Matmul) -> float:
    """Of 8×16×16 products, in units of a 16-bit DPAS. True f32 takes 128 multiply-adds."""
    if problem.dtype == "f32":
        return 2 if problem.precision else 8
    return 0.5 if problem.dtype == "i8" else 1


def piece_length(problem: Matmul) -> int:
    """Roughly how many times as long to compile a piece is, as one 16-bit DPAS with its loads."""
    if problem.dtype == "f32" and not problem.precision:
        return 32
    return 4 if problem.weights else 1


def require_loadable(problem: Matmul, target: Target) -> None:
    """PVC is reported to corrupt a VNNI load's last rows, and bytes have no other load here."""
    size = bits(problem, "b")
    if target.chip == "pvc" and size < 16 and not problem.transpose_b and problem.k * size % 32:
        raise UnsupportedError(
            f"on PVC, a B of {size} bits that is stored KxN needs K to be a multiple of "
            f"{32 // size}; pad K with zeros, or store B as NxK"
        )
