"""Reading YAML and JSON files as people save them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from xeschedule.errors import InputError, unknown
from xeschedule.params.keys import describe

MAX_BYTES = 16 * 2**20
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*"|#.*)|(?<![\w.:])(?://.*|/\*[\s\S]*?\*/)')


class _Loader(yaml.BaseLoader):
    """Leaves every scalar as text, and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                problem = f"{describe(key.value)} is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping


def read_document(path: Path) -> Any:
    """Lists, dicts and strings; None for a file that holds nothing."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MB; is it the right file?")
    # JSON is YAML, but for its tabs and the comments that editors allow in it.
    text = data.decode(json.detect_encoding(data), errors="replace").expandtabs(4)
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    bare = _STRING_OR_COMMENT.sub(lambda m: m[1] or "\n" * m[0].count("\n"), text)
    text = bare if bare.lstrip().startswith(("{", "[")) else text
    try:
        documents = [each for each in yaml.load_all(text, _Loader) if each != ""]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML or JSON: {error.problem}") from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path} is not YAML or JSON text") from error
    if len(documents) > 1:
        raise InputError(f"{path} holds {len(documents)} YAML documents; keep one")
    return documents[0] if documents else None


def as_mapping(
    value: Any, where: str, optional: Iterable[str] | None = None, needed: Sequence[str] = ()
) -> dict[str, Any]:
    """A part of a document that must be a mapping. Without `optional`, any key will do."""
    if not isinstance(value, dict):
        raise InputError(f"{where}expected keys and values, not {describe(value)}")
    if optional is not None:
        known = dict.fromkeys([*needed, *optional])
        if strange := [name for name in value if name not in known]:
            raise InputError(f"{where}{unknown('key', strange[0], known)}")
    if missing := [name for name in needed if name not in value]:
        raise InputError(f"{where}add {', '.join(missing)}")
    return value
