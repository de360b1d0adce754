"""The cost model's fitted coefficients. scripts/fit_model.py prints them.

They are fitted to other libraries' kernels: the GEMMs that Intel's SYCL-TLA team timed on an Arc
Pro B70 and on another Battlemage card (intel/sycl-tla, pull requests 822 and 738), those that the
aiconfigurator project timed on an Arc Pro B60 (ai-dynamo/aiconfigurator), and four timings on an
Arc B580 (intel/mlir-extensions, pull request 1172). Cycles are a core's.
"""

from __future__ import annotations

from dataclasses import dataclass

from xeschedule.kinds.fitting import fraction
from xeschedule.targets import Coefficients


@dataclass(frozen=True)
class MatmulCoefficients(Coefficients):
    group = "matmul"
    packed_bytes: float  # that L1 gives in a cycle to loads that pack or transpose
    message_cycles: float  # that a vector engine spends on building and sending a message
    free_messages: float  # for each DPAS, which other subgroups' DPAS hide
    l2_bytes: float  # that L2 gives one core in a cycle
    lopsided: float  # L2's time grows by this power of the ratio of a workgroup's sides
    latency_cycles: float  # of a K step, which prefetching spreads over the steps in flight
    stall_cycles: float  # that a workgroup waits for operands that nobody prefetched
    reserved_registers: float  # that hold neither the accumulator nor operands
    spill_cycles: float  # for each spilled register in each K step, while L1 holds the spills
    core_overlap: float  # how well a core's units overlap: 1 adds times, infinity takes the longest
    memory_overlap: float  # the same, for the cores and memory
    write_cost: float  # of a byte of C, against one that is read
    conflicts: float  # the time that is added to reading rows that lie in the same channels
    # Each of the rest is a part of something.
    refetch: float = fraction()  # of a cache line's unused bytes, which the next step fetches again
    cache_share: float = fraction()  # of L1 or L2, in which operands survive until they are used
    drift: float = fraction()  # of a small tile's added traffic, which misses a crowded L2
    exposed_output: float = fraction()  # of C's traffic, in which a lone workgroup computes nothing
    sustained_bandwidth: float = fraction()  # of memory's, which a stream of reads gets
    sustained_clock: float = fraction()  # of the published peak's, which the cores keep under load


FITTED = MatmulCoefficients(
    packed_bytes=108,
    message_cycles=3.31,
    free_messages=0.227,
    l2_bytes=65.7,
    lopsided=0.0631,
    latency_cycles=780,
    stall_cycles=1120,
    reserved_registers=18.5,
    spill_cycles=3.96,
    core_overlap=5.13,
    memory_overlap=5.87,
    write_cost=1.3,
    conflicts=0.458,
    refetch=0.586,
    cache_share=0.356,
    drift=0.592,
    exposed_output=0.494,
    sustained_bandwidth=0.909,
    sustained_clock=1,
)
