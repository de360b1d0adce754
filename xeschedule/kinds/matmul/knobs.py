"""The `auto_*` parameters of a matmul. The aliases are lighthouse's keys."""

from __future__ import annotations

from xeschedule.params.knobs import Knob

MAX_DISTANCE = 8


def _block(name: str, summary: str, alias: str) -> Knob:
    use, operand, _ = name.split("_")
    column = f"{use[:4]} {operand.upper()}"
    return Knob(f"auto_{name}", summary, aliases=(alias,), weight=0.25, column=column)


def _distance(name: str, summary: str, *aliases: str) -> Knob:
    return Knob(f"auto_{name}", summary, 0, MAX_DISTANCE, aliases, weight=0.5, column="depth")


def _switch(name: str, summary: str) -> Knob:
    return Knob(f"auto_{name}", summary, 0, 1, weight=0.25, off=0)


KNOBS = (
    Knob("auto_wg_d0", "a workgroup's tile, along M", aliases=("wg_m",)),
    Knob("auto_wg_d1", "a workgroup's tile, along N", aliases=("wg_n",)),
    Knob("auto_sg_d0", "a subgroup's tile, along M", aliases=("sg_m",)),
    Knob("auto_sg_d1", "a subgroup's tile, along N", aliases=("sg_n",)),
    Knob("auto_k", "one step of the K loop", aliases=("k_tile",)),
    _block("load_a_d0", "one load of A, along M", "load_a_m"),
    _block("load_a_d1", "one load of A, along K", "load_a_k"),
    _block("load_b_d0", "one load of B, along K", "load_b_k"),
    _block("load_b_d1", "one load of B, along N", "load_b_n"),
    _block("prefetch_a_d0", "a subgroup's prefetch tile of A, along M", "prefetch_a_m"),
    _block("prefetch_a_d1", "a subgroup's prefetch tile of A, along K", "prefetch_a_k"),
    _block("prefetch_b_d0", "a subgroup's prefetch tile of B, along K", "prefetch_b_k"),
    _block("prefetch_b_d1", "a subgroup's prefetch tile of B, along N", "prefetch_b_n"),
    # lighthouse's older tables have one distance for both operands.
    _distance("nb_prefetch", "K steps by which A is prefetched", "prefetch_a_nb", "prefetch_nb"),
    _distance("nb_prefetch_b", "K steps by which B is prefetched", "prefetch_b_nb"),
    Knob("auto_grf", "the registers of a subgroup: 128 or 256"),
    Knob("auto_group_m", "workgroups walk C in bands of this many rows of tiles", weight=0.25),
    Knob("auto_split_k", "K is cut into this many parts, within a workgroup", high=64, off=1),
    _switch("barrier", "1 keeps a workgroup's subgroups in step with a split barrier"),
    _switch("keep_descriptors", "1 keeps the prefetches' descriptors across K steps"),
    _switch("copy_a", "1 turns a transposed A with a kernel of its own, before the matmul"),
)
KEYS = tuple(knob.name for knob in KNOBS)
