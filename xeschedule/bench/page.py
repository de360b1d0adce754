"""The results of `bench` as a page to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from xeschedule import pages
from xeschedule.bench.running import Record
from xeschedule.insight.wording import duration, figure
from xeschedule.targets import TARGETS

METHOD = (
    "Time is measured by the device's clock, from a cold cache. Queued and torch.xpu are measured "
    "alike, by the host's clock: what one more call adds to a full queue that flushes the cache."
)


def summary(result: Record) -> str:
    outcomes = Counter(case["outcome"] for case in result["cases"])
    counts = ", ".join(f"{number} {outcome}" for outcome, number in outcomes.items())
    return f"{len(result['cases'])} cases: {counts or 'none'}" + (
        "" if result["complete"] else "; interrupted before the rest"
    )


def title_of(case: Record) -> str:
    given = " ".join(f"{key.removeprefix('auto_')}={x}" for key, x in case["given"].items())
    return f"{case['kind']} {case['description']}" + (f" ({given})" if given else "")


def render_page(result: Record) -> bytes:
    return pages.page("xeschedule bench", list(_parts(result)))


def _parts(result: Record) -> Iterator[str]:
    device, measured, cases = result["device"], result["measured"], result["cases"]
    yield pages.tag("p", summary(result))
    facts = f"{device['name']}, driver {device['driver']}; kernels for {result['built_for']}."
    yield pages.tag("p", f"{facts} {result['versions']}", "quiet")
    if device["kind"] != "gpu":
        yield pages.tag("p", "The results were checked on the CPU. Nothing was timed.", "source")
    else:
        yield pages.tag("p", METHOD, "source")
    if measured:
        target = TARGETS[result["built_for"]]
        yield pages.tag(
            "p",
            f"Measured: {figure(measured['gbps'])} GB/s of a published {target.bandwidth_gbs:g}, "
            f"{figure(measured['tflops'])} TFLOP/s of DPAS of a published {target.peak_tflops:g}, "
            f"and {duration(measured['launch_seconds'])} for a launch.",
        )
    for case in (each for each in cases if each["outcome"] != "ok"):
        yield pages.tag("pre", f"{title_of(case)}\n{case['outcome']}: {case['message']}")
    for group in dict.fromkeys(case["group"] for case in cases):
        rows = [_cells(case, measured) for case in cases if case["group"] == group]
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        yield pages.tag("h2", group.capitalize())
        yield pages.table(
            {name: cells for name, cells in columns.items() if any(cells)}, "scroll wide"
        )


def _cells(case: Record, measured: Record | None) -> dict[str, str]:
    seconds, rate = case.get("seconds"), ""
    if seconds and measured:
        speeds = {"TFLOP/s": case["flops"] / seconds / 1e12, "GB/s": case["bytes"] / seconds / 1e9}
        shares = {
            "TFLOP/s": speeds["TFLOP/s"] / measured["tflops"],
            "GB/s": speeds["GB/s"] / measured["gbps"],
        }
        unit = max(shares, key=shares.__getitem__)
        rate = f"{figure(speeds[unit])} {unit}, {shares[unit]:.0%}"
    times = {"estimated": "estimated_seconds", "time": "seconds"}
    times |= {"queued": "queued_seconds", "torch.xpu": "torch_seconds"}
    cells = {name: duration(case[key]) if case.get(key) else "" for name, key in times.items()}
    return {
        "case": title_of(case),
        "result": case["outcome"],
        **cells,
        "of the measured peak": rate,
    }
