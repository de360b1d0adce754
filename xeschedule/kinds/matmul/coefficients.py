"""The cost model's fitted coefficients. scripts/fit_model.py prints them.

They were fitted to the GEMM sweep that Intel's SYCL-TLA team timed on an Arc Pro B70
(intel/sycl-tla, pull request 822), and to four timings on an Arc B580 (intel/mlir-extensions,
pull request 1172). Cycles are a core's.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Coefficients:
    packed_bytes: float  # that L1 gives in a cycle to loads that pack or transpose
    message_cycles: float  # that a vector engine spends on building and sending a message
    l2_bytes: float  # that L2 gives one core in a cycle
    refetch: float  # the part of a cache line's unused bytes that the next K step fetches again
    cache_share: float  # the part of L1 or L2 in which operands survive until they are used
    latency_cycles: float  # of a K step, which prefetching spreads over the steps in flight
    stall_cycles: float  # that a workgroup waits for operands that nobody prefetched
    reserved_registers: float  # that hold neither the accumulator nor operands
    spill_cycles: float  # for each spilled register in each K step, while L1 holds the spills
    core_overlap: float  # how well a core's units overlap: 1 adds times, infinity takes the longest
    memory_overlap: float  # the same, for the cores and memory
    exposed_output: float  # the part of C's traffic during which a lone workgroup computes nothing


FITTED = Coefficients(
    packed_bytes=108,
    message_cycles=2.86,
    l2_bytes=56.7,
    refetch=0.628,
    cache_share=0.353,
    latency_cycles=751,
    stall_cycles=1030,
    reserved_registers=20,
    spill_cycles=3.79,
    core_overlap=6.45,
    memory_overlap=3.63,
    exposed_output=0.742,
)
