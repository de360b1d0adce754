"""Reading YAML and JSON files as people save them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from xeschedule.errors import InputError, unknown
from xeschedule.outputs import is_stream, naming, updating, write_file
from xeschedule.params.keys import describe

MAX_BYTES = 4 * 2**20
MAX_VALUES = 100_000  # A tuned file takes about 35 for each problem.
MAX_ALIASED = 2**20  # characters that the aliases of a YAML file may stand for, all together
# A string or comment that is never closed matches too, or each would be scanned to the end in vain.
_STRING_OR_COMMENT = re.compile(
    r'("(?:[^"\\\n]|\\.)*"?|#.*)|(?<![\w.:])(?://.*|/\*[\s\S]*?(?:\*/|\Z))'
)


class _Loader(yaml.BaseLoader):
    """Leaves every scalar as text, refuses a repeated key, and limits what aliases expand to."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.aliased = 0
        self.lengths: dict[yaml.Node | None, int] = {}  # with their aliases written out

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before = self.peek_event(), self.aliased
        node: Any = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            self.aliased += self.lengths.get(node, 0)
        elif event.anchor:
            self.lengths[node] = node.end_mark.index - node.start_mark.index + self.aliased - before
        if self.aliased > MAX_ALIASED:
            problem = f"its aliases expand to over {MAX_ALIASED >> 20} MB; use fewer of them"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                problem = f"{describe(key.value)} is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > limit:
        raise InputError(f"{path} is over {limit >> 20} MB; is it the right file?")
    return data.decode(json.detect_encoding(data), errors="replace")


def read_document(path: Path) -> Any:
    """Lists, dicts and strings; None for a file that holds nothing."""
    # JSON is YAML, but for its tabs and the comments that editors allow in it.
    typed = read_text(path)
    text = typed.expandtabs(4).replace("\N{NO-BREAK SPACE}", " ")
    # Parsing is slow, so the values are counted by the marks that part them.
    if max(text.count(",") + text.count("- "), text.count(":"), text.count("\n")) > MAX_VALUES:
        raise InputError(f"{path} has over {MAX_VALUES:,} values or lines; split it")
    bare = _STRING_OR_COMMENT.sub(lambda m: m[1] or "\n" * m[0].count("\n"), text)
    is_json = bare.lstrip().startswith(("{", "["))
    text = bare if is_json else text
    try:
        documents = [each for each in yaml.load_all(text, _Loader) if each != ""]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        tabs = "; indent with spaces, not tabs" if "\n\t" in typed and not is_json else ""
        raise InputError(f"{path}{line}: not valid YAML or JSON: {error.problem}{tabs}") from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path} is not YAML or JSON text") from error
    if len(documents) > 1:
        raise InputError(f"{path} holds {len(documents)} YAML documents; keep one")
    return documents[0] if documents else None


def old_document(path: Path) -> Any:
    """What a file that is about to be written holds now."""
    with naming(path):
        return read_document(path) if path.exists() and not is_stream(path) else None


def update_document(path: Path, rewrite: Callable[[Any], str]) -> None:
    with updating(path):
        write_file(path, rewrite(old_document(path)).encode())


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
