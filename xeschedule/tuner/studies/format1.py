"""Studies of format 1, which maximised TFLOP/s and knew a matmul by its problem and its pins.

They are left as they are. Their trials are copied into the study of the same kernel and device.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from optuna.storages import BaseStorage
from optuna.study._frozen import FrozenStudy

from xeschedule.params.keys import switched_off
from xeschedule.params.record import Params
from xeschedule.tuner.records import Evaluation
from xeschedule.tuner.subjects import Subject

NOTES = ("outcome", "detail", "reproduce", "binary", "counted", "deadline")
COMPARED = ("target", "source", "backend", "device", "driver", "ocloc", "table")
NO_OPS = ("sum", "input", "arith.extf", "arith.truncf")


def old_trials(
    storage: BaseStorage, studies: Sequence[FrozenStudy], subject: Subject, key: Mapping[str, Any]
) -> Iterator[tuple[Params, Evaluation]]:
    """The last finished trial of each candidate, with the knobs that came later switched off."""
    off, keys = switched_off(subject.kind.knobs), subject.kind.keys
    for study in studies:
        facts = study.user_attrs
        if facts.get("format") != 1 or not _is_of(facts, subject, key):
            continue
        found = {}
        for trial in storage.get_all_trials(storage.get_study_id_from_name(study.study_name)):
            values = off | trial.params
            if "outcome" in trial.user_attrs and trial.state.is_finished() and {*values} == {*keys}:
                notes = {**trial.user_attrs, "tflops": trial.value}
                notes = facts.get(f"overruled {trial.number}", notes)
                fields = {name: notes[name] for name in NOTES if name in notes}
                if tflops := notes["tflops"]:
                    fields |= {"tflops": tflops, "seconds": subject.spec.flops / tflops / 1e12}
                found[Params({each: values[each] for each in keys})] = Evaluation(**fields)
        yield from found.items()


def _is_of(facts: Mapping[str, Any], subject: Subject, key: Mapping[str, Any]) -> bool:
    """The compilers must agree but for our own version, which comes first."""
    outline = subject.kind.outline(subject.spec)
    return (
        outline is not None
        and facts.get("problem") == str(outline.problem)
        and all(facts.get(name) == key.get(name) for name in COMPARED)
        and facts["compiler"].partition(",")[2] == key["compiler"].partition(",")[2]
        and outline.ops in (None, _ops(facts["epilogue"]))
    )


def _ops(epilogue: Sequence[str]) -> tuple[str, ...]:
    """As an outline has them, from lines such as `constant f32 () 0.5`."""
    steps = [line.split() for line in epilogue]
    ops = [step[0] for step in steps if step[0] not in (*NO_OPS, "constant")]
    return tuple(sorted([*ops, *{step[-1] for step in steps if step[0] == "constant"}]))
