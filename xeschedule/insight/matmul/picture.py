"""A kernel's hierarchy in four panels. Every block comes from `ownership`."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import to_rgb

from xeschedule.insight.conversions import Block, Shape
from xeschedule.insight.matmul.canvas import INK, MUTED, Box, Matrix, Page, new_page
from xeschedule.insight.matmul.case import Case
from xeschedule.insight.matmul.details import Details
from xeschedule.insight.matmul.ownership import Ownership, Tile
from xeschedule.insight.wording import by, figure

# Pale, middle and strong.
COLOURS = {
    "a": ("#dbe8f6", "#a9c8ea", "#2563a8"),
    "b": ("#dcefe3", "#a8d8b9", "#237a4b"),
    "c": ("#fde8d3", "#f8c28c", "#c85a12"),
}
WAVES = (COLOURS["c"][1], "#e4e7eb", "#c3cad3", MUTED)
MARGIN, HEADER, CAPTION, PANEL_WIDTH, PANEL_HEIGHT, GUTTER = 24, 62, 72, 400, 366, 34
GAP = 7  # between A, B and C
LONGEST = 6  # times its shorter side that a matrix is drawn
# Of the grid of workgroups: along a side, then in all.
MOST_PIXELS, MOST_CELLS, CORNER, MOST_NUMBERS = 256, 64, 10, 150


def render_picture(it: Details, title: str, kind: str) -> bytes:
    """`kind` is svg or png."""
    width = 2 * (MARGIN + PANEL_WIDTH) + GUTTER
    with new_page(width, HEADER + 2 * PANEL_HEIGHT + GUTTER + 12) as page:
        page.text(MARGIN, 18, title, min(15, 1250 / len(title)), weight="bold")
        for index, (heading, draw) in enumerate(_PANELS):
            row, column = divmod(index, 2)
            x, y = MARGIN + column * (PANEL_WIDTH + GUTTER), HEADER + row * (PANEL_HEIGHT + GUTTER)
            area = Box(x + 16, y + CAPTION, PANEL_WIDTH - 32, PANEL_HEIGHT - CAPTION - 8)
            caption = "\n".join(
                textwrap.fill(each, 78) for each in draw(page, area, it).split("\n")
            )
            page.text(x, y - 6, f"{index + 1}  {heading}", 12, weight="bold")
            page.text(x, y + 13, caption, 9.5, color=MUTED, linespacing=1.3)
        return page.save(kind)


def owners(tile: Tile, subgroups: int, transposed: bool = False) -> dict[Block, list[int]]:
    """The subgroups that take each block, in the logical layout."""
    found = defaultdict(list)
    for subgroup in range(subgroups):
        for block in _logical(tile.blocks(subgroup), transposed):
            found[block].append(subgroup)
    return found


def _logical(blocks: Iterable[Block], transposed: bool) -> list[Block]:
    return [Block(b.offset[::-1], b.shape[::-1]) if transposed else b for b in blocks]


def _featured(owned: Ownership) -> int:
    """The subgroup to follow: one off the edges, so that both its coordinates show."""
    rows, columns = owned.c.layout.sg_layout or (1, 1)
    return min(1, rows - 1) * columns + min(2, columns - 1)


def _ids(numbers: list[int]) -> str:
    """They are evenly spaced, since ids are dealt along a grid."""
    if len(numbers) > 2 and numbers[1] == numbers[0] + 1:
        return f"{numbers[0]}–{numbers[-1]}"
    shown = numbers if len(numbers) <= 4 else [*numbers[:2], "…", numbers[-1]]
    return ",".join(map(str, shown))


def _waves(matrix: Matrix, case: Case, tile: Shape) -> None:
    """Colour the workgroups of a leading corner of C, or of all of it, by their wave."""
    rows, columns = matrix.shape[0] // tile[0], matrix.shape[1] // tile[1]
    samples = [np.linspace(0, n - 1, min(n, MOST_PIXELS)).astype(int) for n in (rows, columns)]
    turn = np.vectorize(lambda y, x: case.params.turn_of(int(y), int(x), *case.grid[1:]))
    waves = turn(samples[0][:, None], samples[1]) // case.wave
    first, light, dark, darkest = (np.array(to_rgb(each)) for each in WAVES)
    waves = waves[..., None]
    if max(rows, columns) > MOST_CELLS and waves.max() > MOST_CELLS:  # Stripes would be too fine.
        later = light + (darkest - light) * waves / waves.max()
    else:
        later = np.where(waves % 2, light, dark)
    matrix.page.image(matrix.box, np.where(waves == 0, first, later))
    whole, origin = Block((0, 0), matrix.shape), Block((0, 0), tile)
    matrix.paint([origin], COLOURS["c"][2], "none")
    if max(rows, columns) <= MOST_CELLS:
        matrix.paint(whole.split((tile[0], matrix.shape[1])), "none")
        matrix.paint(whole.split((matrix.shape[0], tile[1])), "none")
    if rows * columns <= MOST_NUMBERS:
        turns = turn(*np.indices((rows, columns))).flat
        matrix.label(dict(zip(whole.split(tile), map(str, turns), strict=True)), [origin])


def _workgroups(page: Page, area: Box, it: Details) -> str:
    case, problem, tile = it.case, it.case.problem, it.ownership.c.shape
    batch, rows, columns = case.grid
    shape = rows * tile[0], columns * tile[1]
    height, width = max(shape[0], shape[1] / LONGEST), max(shape[1], shape[0] / LONGEST)
    crowded = max(rows, columns) > MOST_CELLS
    rooms = area.halves(stacked=width > 2 * height) if crowded else [area]
    c = Matrix(page, rooms[0].fit(width, height), shape)
    _waves(c, case, tile)
    ragged = c.hatch_beyond((problem.m, problem.n))
    c.frame(bottom=f"N = {problem.n}", left=f"M = {problem.m}")
    if crowded:
        down, across = min(rows, CORNER), min(columns, CORNER)
        corner = Matrix(page, rooms[1].fit(across, down), (down * tile[0], across * tile[1]))
        _waves(corner, case, tile)
        corner.hatch_beyond((problem.m, problem.n))
        corner.frame(bottom=f"the first {by((down, across))}, enlarged")
        c.paint([Block((0, 0), corner.shape)], "none", INK)

    caption = f"{by((rows, columns))} workgroups of {by(tile)}"
    caption += f", for each of {batch} matrices. " if batch > 1 else ". "
    if case.waves > 1:
        caption += f"Of an estimated {case.waves} waves of {case.wave}, the first is orange."
    elif case.idle_cores:
        caption += f"They leave {case.idle_cores} of {it.case.target.cores} cores idle."
    else:
        caption += f"All run at once on the {it.case.target.cores} cores."
    wasted = 1 - problem.m * problem.n / (shape[0] * shape[1])
    return (
        f"{caption} The hatched {figure(100 * wasted)}% lies beyond the edges."
        if ragged
        else caption
    )


@dataclass(frozen=True)
class _Product:
    """A beside C, and B above it. A thin side is drawn thicker than it is."""

    a: Matrix
    b: Matrix
    c: Matrix

    @classmethod
    def of(cls, page: Page, area: Box, c: Shape, k: int, thickness: float) -> _Product:
        m, n = c
        height, width = max(m, n / 3), max(n, m / 3)
        depth = min(max(k, thickness * max(c)), 2 * max(c))
        scale = min((area.width - GAP) / (depth + width), (area.height - GAP) / (depth + height))
        height, width, depth = height * scale, width * scale, depth * scale
        left = area.x + (area.width - depth - GAP - width) / 2
        x, y = left + depth + GAP, area.y + depth + GAP
        return cls(
            Matrix(page, Box(left, y, depth, height), (m, k)),
            Matrix(page, Box(x, area.y, width, depth), (k, n)),
            Matrix(page, Box(x, y, width, height), c),
        )

    def __getitem__(self, name: str) -> Matrix:
        return getattr(self, name)

    def frame(self, owned: Ownership) -> None:
        a, b = (
            f"{name.upper()} {by(self[name].shape)}"
            + (", stored transposed" if operand.transposed else "")
            for name, operand in owned.operands.items()
        )
        self.a.frame(left=a)
        self.b.frame(top=b)
        self.c.frame(bottom=f"C {by(self.c.shape)}")


def _deal_out(matrix: Matrix, name: str, takers: dict[Block, list[int]], featured: int) -> None:
    pale, _, strong = COLOURS[name]
    own = [block for block, ids in takers.items() if featured in ids]
    if len(own) == len(takers):  # There is nothing to set it apart from.
        own = []
    matrix.paint(takers, pale)
    matrix.paint(own, strong)
    matrix.label({block: _ids(ids) for block, ids in takers.items()}, own)


def _subgroups(page: Page, area: Box, it: Details) -> str:
    owned, problem = it.ownership, it.case.problem
    featured = _featured(owned)
    product = _Product.of(page, area, owned.c.shape, owned.a.dpas.shape[1], 0.22)
    for name, operand in owned.operands.items():
        takers = owners(operand.load, owned.subgroups, operand.transposed)
        _deal_out(product[name], name, takers, featured)
    _deal_out(product.c, "c", owners(owned.c, owned.subgroups), featured)
    sizes = {"a": (problem.m, problem.k), "b": (problem.k, problem.n), "c": (problem.m, problem.n)}
    hatched = [product[name].hatch_beyond(size) for name, size in sizes.items()]
    product.frame(owned)
    caption = (
        f"{by(owned.c.layout.sg_layout or ())} subgroups, by id, each with "
        f"{by(owned.c.blocks(0)[0].shape)} of C. A row of them loads the same A, and a column the "
        f"same B. Subgroup {featured} is dark."
    )
    if owned.subgroups == 1:
        caption = "One subgroup has the whole tile."
    if it.case.params.split_k > 1:
        caption += f" Each of the {it.case.params.split_k} parts of K has such a grid."
    return f"{caption} The hatched part lies beyond the edges." if any(hatched) else caption


def _instructions(page: Page, area: Box, it: Details) -> str:
    """Every subgroup does the same, and the blocks of the first start at the origin."""
    owned = it.ownership
    (c,), (a,) = owned.c.blocks(0), owned.a.dpas.blocks(0)
    product = _Product.of(page, area, c.shape, a.shape[1], 0.22)
    tiles = {"a": owned.a.dpas, "b": owned.b.dpas, "c": owned.c}
    for name, tile in tiles.items():
        pale, middle, _ = COLOURS[name]
        first, *rest = tile.instructions(0)
        product[name].paint(rest, pale)
        product[name].paint([first], middle)
        product[name].label({first: by(first.shape)})
    product.frame(owned)
    loads = []
    for name, operand in owned.operands.items():
        blocks = operand.load.instructions(0)
        if not operand.staged:
            product[name].paint(_logical(blocks, operand.transposed), "none", COLOURS[name][2], 2.2)
        loads.append(f"{operand.loading} for {name.upper()}")
    return (
        f"Outlines show {', and '.join(loads)}. \n"
        f"Cells are the operands of a K step's {owned.dpas} DPAS; those of the first are darker."
    )


def _prefetches(page: Page, area: Box, it: Details) -> str:
    owned = it.ownership
    product = _Product.of(page, area, owned.c.shape, owned.a.dpas.shape[1], 0.3)
    lines = []
    for name, operand in owned.operands.items():
        matrix, label = product[name], name.upper()
        if operand.prefetch:
            takers = owners(operand.prefetch, owned.subgroups, operand.transposed)
            _deal_out(matrix, name, takers, _featured(owned))
        else:
            matrix.label({Block((0, 0), matrix.shape): "none"})
        lines.append(f"{label}: {operand.prefetching}.")
        matrix.frame(**{"left" if name == "a" else "top": f"{label} {by(matrix.shape)}"})
    if not (owned.a.prefetch or owned.b.prefetch):
        why = "the K loop has one step" if owned.steps == 1 else "the distance is 0"
        return f"Nothing is prefetched: {why}."
    return "\n".join(["The subgroups that fetch each tile of a later K step, by id.", *lines])


_PANELS: tuple[tuple[str, Callable[[Page, Box, Details], str]], ...] = (
    ("Workgroups over C", _workgroups),
    ("Subgroups over a workgroup's tiles", _subgroups),
    ("Loads and DPAS in a subgroup", _instructions),
    ("Prefetch tiles", _prefetches),
)
