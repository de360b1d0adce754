"""The `auto_*` parameters of a generic kernel."""

from __future__ import annotations

from xeschedule.params.knobs import Knob
from xeschedule.targets import LANES

KIND = "generic"
KNOBS = (
    Knob("auto_lane_d0", "a lane's tile, across rows", high=16),
    Knob("auto_lane_d1", "a lane's tile, along a row of the result", high=16),
    Knob("auto_lane_k", "the terms of a reduction that a lane takes in one step", high=16),
    Knob("auto_k_lanes", "the lanes that share a reduction: 1 or 16", high=LANES, weight=0.5),
    Knob("auto_k_parts", "the parts of a reduction, which a second kernel combines", high=4096),
    Knob("auto_wg_lanes", "the most lanes in a workgroup", LANES, 1024, weight=0.25),
)
KEYS = tuple(knob.name for knob in KNOBS)
