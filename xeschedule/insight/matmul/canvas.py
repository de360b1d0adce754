"""Draw matrices and their blocks. Lengths are in points, from the top left corner of the page."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import matplotlib
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from xeschedule.insight.conversions import Block, Shape

INK, MUTED = "#1f2933", "#616e7c"
SMALLEST_FONT, LABEL_FONT = 4.5, 9.0
LETTER_WIDTH = 0.64  # of a digit, as a part of the font's size
STYLE = {
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "hatch.linewidth": 0.4,
    "svg.fonttype": "none",
    "svg.hashsalt": "xeschedule",
    "text.parse_math": False,
}


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float

    @property
    def corners(self) -> list[tuple[float, float]]:
        right, bottom = self.x + self.width, self.y + self.height
        return [(self.x, self.y), (right, self.y), (right, bottom), (self.x, bottom)]

    def fit(self, width: float, height: float) -> Box:
        """The largest box of these proportions, centred at the top of this one."""
        scale = min(self.width / width, self.height / height)
        return Box(self.x + (self.width - width * scale) / 2, self.y, width * scale, height * scale)

    def halves(self, stacked: bool, gap: float = 30) -> list[Box]:
        if stacked:
            height = (self.height - gap) / 2
            return [replace(self, y=self.y + n * (height + gap), height=height) for n in (0, 1)]
        width = (self.width - gap) / 2
        return [replace(self, x=self.x + n * (width + gap), width=width) for n in (0, 1)]


class Page:
    def __init__(self, width: float, height: float) -> None:
        self.figure = Figure(figsize=(width / 72, height / 72))
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        self.axes.set_axis_off()
        self.axes.set_autoscale_on(False)

    def text(self, x: float, y: float, text: str, size: float = 10, **style: Any) -> None:
        text = re.sub(r"\b\d+(x\d+)+\b", lambda sizes: sizes[0].replace("x", "×"), text)
        style = {"size": size, "color": INK, "va": "top", **style}
        self.axes.text(x, y, text.replace("->", "→"), **style)

    def boxes(self, boxes: Iterable[Box], fill: Any, edge: str, line: float, **style: Any) -> None:
        corners = [box.corners for box in boxes]
        shapes = PolyCollection(corners, facecolors=fill, edgecolors=edge, linewidths=line, **style)
        self.axes.add_collection(shapes, autolim=False)

    def image(self, box: Box, colours: Any) -> None:
        extent = (box.x, box.x + box.width, box.y + box.height, box.y)
        self.axes.imshow(colours, extent=extent, aspect="auto", interpolation="none")

    def save(self, kind: str) -> bytes:
        file = io.BytesIO()
        metadata = dict.fromkeys(["Creator", "Date"] if kind == "svg" else ["Software"])
        self.figure.savefig(file, format=kind, dpi=130, metadata=metadata)
        return file.getvalue()


@contextmanager
def new_page(width: float, height: float) -> Iterator[Page]:
    """The user's own matplotlibrc has no say: it could send the text through TeX."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)  # type: ignore[arg-type]
        yield Page(width, height)


@dataclass(frozen=True)
class Matrix:
    """A box on the page that stands for the elements of `shape`."""

    page: Page
    box: Box
    shape: Shape

    def place(self, block: Block) -> Box:
        down, across = self.box.height / self.shape[0], self.box.width / self.shape[1]
        (row, column), (rows, columns) = block.offset, block.shape
        return Box(
            self.box.x + column * across, self.box.y + row * down, columns * across, rows * down
        )

    def paint(
        self, blocks: Iterable[Block], fill: str, edge: str = "white", line: float = 1
    ) -> None:
        """Lines get thinner around small blocks, so as not to cover them."""
        boxes = [self.place(block) for block in blocks]
        room = min((min(box.width, box.height) for box in boxes), default=0)
        self.page.boxes(boxes, fill, edge, min(line, room / 6))

    def label(self, labels: Mapping[Block, str], light: Iterable[Block] = ()) -> None:
        """In one size, turned if they fit better so. Labels too small to read are left out."""
        boxes = {block: self.place(block) for block in labels}
        width = min(box.width for box in boxes.values())
        height = min(box.height for box in boxes.values())
        length = LETTER_WIDTH * max(map(len, labels.values())) + 0.6
        level = min(LABEL_FONT, width / length, height * 0.8)
        turned = min(LABEL_FONT, height / length, width * 0.8)
        size, angle = (level, 0) if level >= min(6, turned) else (turned, 90)
        if size < SMALLEST_FONT:
            return
        light = set(light)
        for block, box in boxes.items():
            x, y = box.x + box.width / 2, box.y + box.height / 2
            style = {"ha": "center", "va": "center_baseline", "rotation_mode": "anchor"}
            colour = "white" if block in light else INK
            self.page.text(x, y, labels[block], size, color=colour, rotation=angle, **style)

    def hatch_beyond(self, inside: Shape) -> bool:
        """Mark what lies outside the leading corner `inside`, and say whether anything does."""
        (rows, columns), (all_rows, all_columns) = map(min, inside, self.shape), self.shape
        below = Block((rows, 0), (all_rows - rows, all_columns))
        beside = Block((0, columns), (rows, all_columns - columns))
        boxes = [self.place(block) for block in (below, beside) if all(block.shape)]
        self.page.boxes(boxes, (1, 1, 1, 0.45), MUTED, 0.4, hatch="////")
        return bool(boxes)

    def frame(self, top: str = "", left: str = "", bottom: str = "", right: str = "") -> None:
        """An outline, with words along its sides."""
        box = self.box
        self.page.boxes([box], "none", INK, 0.8)
        x, y = box.x + box.width / 2, box.y + box.height / 2
        for words, across, down, angle, align in (
            (top, x, box.y - 3, 0, "bottom"),
            (bottom, x, box.y + box.height + 5, 0, "top"),
            (left, box.x - 3, y, 90, "bottom"),
            (right, box.x + box.width + 5, y, 90, "top"),
        ):
            if words:
                style = {"ha": "center", "va": align, "rotation_mode": "anchor", "rotation": angle}
                self.page.text(across, down, words, 9, color=MUTED, **style)
