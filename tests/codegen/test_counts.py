"""The reader of ocloc's output."""

from matmuls import B580, compiled, tiles

from xeschedule import Matmul
from xeschedule.codegen.counts import NativeStats, count
from xeschedule.codegen.native import build_native

INFO = """
kernels:
  - {name: Intel_Symbol_Table_Void_Program, execution_env: {grf_count: 256}}
  - {name: ours, execution_env: {grf_count: 128, spill_size: 640, private_size: 64}}
"""
LISTING = """
L0:
(W)     mov (1|M0)       r8.4<1>:ud    16383:w
L16:
(W)     add (1|M0)       r1.0<1>:d     r1.0<0;1,0>:d  1:w
(W&f0.0) jmpi            L16
L48:
        sync.nop         null          {Compacted,$21.src}
        send.ugm (1|M0)  r5  r252  null:0  0x0  0x03F00203  // load_block2d, not a dpas
(f1.0)  goto (16|M0)     L96  L96
        dpas.8x8 (16|M0) r104:f  r104:f  r69:hf  r5.0:hf  {Atomic}
L96:
        dpas.8x8 (16|M0) r112:f  r112:f  r69:hf  r9.0:hf
(W&f0.0) jmpi            L48
        send.gtwy (1|M0) null  r255  null:0  0x0  0x02000010  {EOT}
        illegal
"""


def test_the_loop_with_the_dpas_is_counted():
    assert count(LISTING, INFO) == NativeStats(128, 704, 2, 1, 3, True, 10)


def test_without_a_loop_the_whole_kernel_is():
    stats = count(LISTING.replace("jmpi            L48", "nop"), INFO)
    assert (stats.looped, stats.dpas, stats.messages, stats.other) == (False, 2, 2, 6)


def test_a_real_spill_is_seen(ocloc):
    """The accumulator and two loads fill the registers, and leave none for addresses."""
    kernel = compiled(Matmul(1024, 1024, 1024), tiles(56, 32, 56, 32, 64, 8, 32, 16, 16, grf=128))
    assert build_native(kernel.launch, B580).stats.scratch_bytes > 0
