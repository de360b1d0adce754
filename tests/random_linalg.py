"""Draw functions of linalg and tensor ops.

Floats stay small whole numbers, so that no order of summation changes a result. Only the last op
may be inexact.
"""

import math
from typing import NamedTuple

import numpy as np

from xeschedule.program.dtypes import FLOATS, ITEM_BYTES, numpy_type

TYPES = ["f32", "f32", "f16", "f16", "bf16", "f64", "i8", "i16", "i32", "i64"]
BINARY = {
    True: ["addf", "subf", "mulf", "maximumf", "minnumf"],
    False: ["addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minui"],
}
COMBINERS = {True: ["addf", "maximumf", "minimumf"], False: ["addi", "muli", "xori", "maxui"]}


class Array(NamedTuple):
    name: str
    shape: tuple
    dtype: str

    @property
    def type(self):
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{self.dtype}>"

    def __str__(self):
        return f"{self.name} : {self.type}"


def listed(items):
    return ", ".join(map(str, items))


def operands(arrays):
    return f"{listed(x.name for x in arrays)} : {listed(x.type for x in arrays)}"


def loops(positions):
    return [f"d{at}" for at in positions]


class Function:
    """`text` is the module, `inputs` its arguments' elements, and `results` what it returns."""

    def __init__(self, seed, length=5):
        self.random = np.random.default_rng(seed)
        self.lines, self.arguments, self.inputs, self.count = [], [], [], 0
        self.made = [
            self.fresh(self.random.integers(1, 7, self.pick([1, 2, 2, 3])), self.pick(TYPES))
        ]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("draw_")]
        while len(self.made) <= length:
            x = self.pick([self.made[-1], self.made[-1], self.pick(self.made)])
            if x.shape and len(x.shape) <= 4 and math.prod(x.shape) <= 400:
                self.made.append(self.pick(steps)(x))
            else:
                self.made.append(self.sliced(x) if len(x.shape) in range(1, 5) else self.flat(x))
        self.results = list(dict.fromkeys([self.made[-1], self.pick(self.made[1:])]))
        if (x := self.made[-1]).dtype in ("f32", "f64") and x.shape and self.pick([0, 1]):
            ends = f"ins({x}) outs({self.empty(x.shape, x.dtype)}) -> {x.type}"
            at = self.random.integers(len(x.shape))
            self.results[0] = self.op(f"linalg.softmax dimension({at}) {ends}", *x[1:])
        arguments = listed(f"{x} {{bufferization.writable = false}}" for x in self.arguments)
        head = f"func.func @f({arguments}) -> ({listed(x.type for x in self.results)}) {{"
        self.text = "\n".join([head, *self.lines, f"return {operands(self.results)}", "}"])

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def emit(self, text):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def op(self, text, shape, dtype):
        """`text` has a ! for the result's type."""
        result = Array("", tuple(map(int, shape)), dtype)
        return result._replace(name=self.emit(text.replace("!", result.type)))

    def number(self, value, dtype):
        return self.emit(f"arith.constant {float(value) if dtype in FLOATS else value} : {dtype}")

    def empty(self, shape, dtype):
        return self.op("tensor.empty() : !", shape, dtype)

    def fresh(self, shape, dtype):
        """An argument, or now and then a constant or a fill."""
        data = self.random.integers(-3, 4, shape).astype(numpy_type(dtype))
        if self.arguments and (choice := self.random.integers(5)) < 2:
            if choice:
                elements = data.astype(float if dtype in FLOATS else int).tolist()
                return self.op(
                    f"arith.constant dense<{elements}> : !",
                    shape,
                    dtype,
                )
            value, out = self.number(self.pick([0, 0, 2]), dtype), self.empty(shape, dtype)
            return self.op(f"linalg.fill ins({value} : {dtype}) outs({out}) -> !", shape, dtype)
        self.arguments.append(Array(f"%arg{len(self.inputs)}", data.shape, dtype))
        self.inputs.append(data)
        return self.arguments[-1]

    def like(self, shape, dtype):
        earlier = [x for x in self.made if x[1:] == (tuple(shape), dtype)]
        return self.pick([*earlier, None]) or self.fresh(shape, dtype)

    def cast(self, x, old, new):
        if old == new:
            return x
        if (old in FLOATS) != (new in FLOATS):
            x = self.small(x, old) if old != "index" else self.cast(x, old, "i32")
            name, old = "fptosi" if old in FLOATS else "sitofp", old.replace("index", "i32")
        elif "index" in (old, new):
            name = "index_cast"
        elif old in FLOATS and "f32" not in (old, new):
            return self.cast(self.cast(x, old, "f32"), "f32", new)
        elif new in FLOATS:
            name = "extf" if ITEM_BYTES[old] < ITEM_BYTES[new] else "truncf"
        else:
            name = self.pick(["extsi", "extui"]) if ITEM_BYTES[old] < ITEM_BYTES[new] else "trunci"
        return self.emit(f"arith.{name} {x} : {old} to {new}")

    def small(self, x, dtype):
        """From -3 to 3."""
        if dtype not in FLOATS:
            return self.emit(f"arith.remsi {x}, {self.number(4, dtype)} : {dtype}")
        whole = self.small(self.emit(f"arith.fptosi {x} : {dtype} to i32"), "i32")
        return self.emit(f"arith.sitofp {whole} : i32 to {dtype}")

    def generic(self, ins, outs, maps, rank, body):
        dims = loops(range(rank))
        kinds = ('"parallel"' if d in " ".join(maps[-1]) else '"reduction"' for d in dims)
        maps = listed(f"affine_map<({listed(dims)}) -> ({listed(each)})>" for each in maps)
        names = [self.emit("") for _ in [*ins, *outs, None]]
        *elements, result = names
        typed = (f"{e}: {x.dtype}" for e, x in zip(elements, ins + outs, strict=True))
        self.lines[-len(names) :] = [
            f"{result}:{len(outs)} = linalg.generic {{indexing_maps = [{maps}], "
            f"iterator_types = [{listed(kinds)}]}} ins({operands(ins)}) outs({operands(outs)}) {{",
            f"^bb0({listed(typed)}):",
        ]
        yielded = listed(body(*elements))
        self.lines.append(f"linalg.yield {yielded} : {listed(x.dtype for x in outs)}")
        self.lines.append(f"}} -> ({listed(x.type for x in outs)})")
        return [x._replace(name=f"{result}#{at}") for at, x in enumerate(outs)]

    def tamed(self, x):
        if x.dtype not in FLOATS:
            return x
        rank, outs = len(x.shape), [self.empty(*x[1:])]
        maps = [loops(range(rank))] * 2
        return self.generic([x], outs, maps, rank, lambda a, _: [self.small(a, x.dtype)])[0]

    def some_dimensions(self, x):
        order = self.random.permutation(len(x.shape))[: self.random.integers(len(x.shape) + 1)]
        return [x.shape[at] for at in order], loops(order)

    def flat(self, x):
        if not x.shape:
            return self.op(
                f"tensor.expand_shape {x.name} [] output_shape [1] : {x.type} into !", [1], x.dtype
            )
        text = f"tensor.collapse_shape {x.name} {[list(range(len(x.shape)))]} : {x.type} into !"
        return self.op(text, [math.prod(x.shape)], x.dtype)

    def slice_of(self, x):
        strides = [self.pick([1, 1, 2, 3]) for _ in x.shape]
        offsets = [int(self.random.integers(size)) * self.pick([0, 1]) for size in x.shape]
        steps = zip(offsets, x.shape, strides, strict=True)
        sizes = [max(1, len(range(*each)) - self.pick([0, 1, 2])) for each in steps]
        # Upstream's lowering of a subview fails on some other ways to drop a dimension.
        shape = sizes[1:] if sizes[0] == sizes.count(1) == 1 == max(strides) else sizes
        return f"{x.name}{offsets} {sizes} {strides}", shape

    def sliced(self, x):
        where, shape = self.slice_of(x)
        return self.op(f"tensor.extract_slice {where} : {x.type} to !", shape, x.dtype)

    draw_slice = sliced

    def draw_insert_slice(self, x):
        where, shape = self.slice_of(x)
        part = self.like(shape, x.dtype)
        return self.op(f"tensor.insert_slice {part.name} into {where} : {part.type} into !", *x[1:])

    def draw_elementwise(self, x):
        rank, dtype = len(x.shape), self.pick([x.dtype, self.pick(TYPES)])
        shape, indices = self.some_dimensions(x)
        y, order = self.like(shape, self.pick(TYPES)), self.random.permutation(rank)

        def body(a, b, c):
            index = self.emit(f"linalg.index {self.random.integers(rank)} : index")
            values = [
                self.cast(*each, dtype) for each in ((index, "index"), (b, y.dtype), (a, x.dtype))
            ]
            values.append(values[-1] if self.pick([0, 1]) else c)
            for _ in range(2):
                pair = f"{values[-1]}, {self.pick(values)} : {dtype}"
                value = self.emit(f"arith.{self.pick(BINARY[dtype in FLOATS])} {pair}")
                values.append(self.small(value, dtype) if dtype in FLOATS else value)
            test = "cmpf olt" if dtype in FLOATS else f"cmpi {self.pick(['slt', 'ule', 'ne'])}"
            test = self.emit(f"arith.{test}, {values[1]}, {values[2]} : {dtype}")
            return [self.emit(f"arith.select {test}, {values[-1]}, {values[-2]} : {dtype}")]

        out = self.like([x.shape[at] for at in order], dtype)
        return self.generic([x, y], [out], [loops(range(rank)), indices, loops(order)], rank, body)[
            0
        ]

    def draw_reduction(self, x):
        at = int(self.random.integers(len(x.shape)))
        if x.shape[at] > 60:
            return self.sliced(x)
        out = self.like(x.shape[:at] + x.shape[at + 1 :], x.dtype)
        combiner = self.pick(COMBINERS[x.dtype in FLOATS])
        text = f"linalg.reduce {{arith.{combiner}}} ins({x}) outs({out}) dimensions = [{at}]"
        return self.tamed(self.op(text, *out[1:]))

    def draw_argmax(self, x):
        (shape, kept), rank = self.some_dimensions(x), len(x.shape)

        def body(a, best, place):
            index = self.emit(f"linalg.index {rank - 1} : index")
            test = "cmpf ogt" if x.dtype in FLOATS else "cmpi sge"
            test = self.emit(f"arith.{test}, {a}, {best} : {x.dtype}")
            pairs = [(a, best, x.dtype), (self.cast(index, "index", "i32"), place, "i32")]
            return [self.emit(f"arith.select {test}, {new}, {old} : {t}") for new, old, t in pairs]

        outs = [self.like(shape, x.dtype), self.like(shape, "i32")]
        return self.pick(self.generic([x], outs, [loops(range(rank)), kept, kept], rank, body))

    def draw_scattered_sum(self, x):
        """Its output is indexed as that of a transposed convolution."""
        rank, taps, stride = len(x.shape), self.pick([1, 2, 3]), self.pick([1, 2, 3])
        weights, dims = self.like([taps], x.dtype), loops(range(rank + 1))
        out = self.like([*x.shape[:-1], (x.shape[-1] - 1) * stride + taps + 1], x.dtype)
        maps = [dims[:-1], dims[-1:], [*dims[:-2], f"{dims[-2]} * {stride} + {dims[-1]}"]]
        suffix = "f" if x.dtype in FLOATS else "i"

        def body(a, b, total):
            product = self.emit(f"arith.mul{suffix} {a}, {b} : {x.dtype}")
            return [self.emit(f"arith.add{suffix} {total}, {product} : {x.dtype}")]

        return self.tamed(self.generic([x, weights], [out], maps, rank + 1, body)[0])

    def draw_gather(self, x):
        rows, rank = self.fresh([self.pick([1, 3, 8])], self.pick(["i32", "i64"])), len(x.shape)

        def body(row, _):
            row = self.emit(
                f"arith.remui {row}, {self.number(x.shape[0], rows.dtype)} : {rows.dtype}"
            )
            rest = [self.emit(f"linalg.index {at} : index") for at in range(1, rank)]
            indices = listed([self.cast(row, rows.dtype, "index"), *rest])
            return [self.emit(f"tensor.extract {x.name}[{indices}] : {x.type}")]

        out = self.empty([*rows.shape, *x.shape[1:]], x.dtype)
        return self.generic([rows], [out], [["d0"], loops(range(rank))], rank, body)[0]

    def draw_named(self, x):
        """A contraction, a convolution or a pooling."""
        (*lead, k), n = x.shape, self.pick([1, 2, 5])
        if k > 24:
            return self.sliced(x)
        if len(lead) < 3:
            name, attributes = ["vecmat", "matmul", "batch_matmul"][len(lead)], ""
            other, shape = [*lead[:-1], k, n], [*lead, n]
        else:
            window = [min(size, self.pick([1, 2, 3])) for size in lead[1:]]
            step = self.pick([1, 2])
            places = [(size - w) // step + 1 for size, w in zip(lead[1:], window, strict=True)]
            attributes = f"{{strides = dense<{step}> : tensor<2xi64>}}"
            choices = [(f"pooling_nhwc_{each}", [], k) for each in ("max", "sum")]
            choices += [("depthwise_conv_2d_nhwc_hwc", [k], k)]
            choices += [("conv_2d_nhwc_hwcf", [k, n], n)] * 2 * (k <= 3)
            name, tail, channels = self.pick(choices)
            other, shape = window + tail, [lead[0], *places, channels]
        dtype = self.pick([x.dtype, "f32" if x.dtype in FLOATS else "i64"])
        ends = f"ins({operands([x, self.like(other, x.dtype)])}) outs({self.like(shape, dtype)})"
        return self.tamed(self.op(f"linalg.{name} {attributes} {ends} -> !", shape, dtype))

    def draw_transpose(self, x):
        order = self.random.permutation(len(x.shape)).tolist()
        out = self.empty([x.shape[at] for at in order], x.dtype)
        return self.op(f"linalg.transpose ins({x}) outs({out}) permutation = {order}", *out[1:])

    def draw_broadcast(self, x):
        at = self.random.integers(len(x.shape) + 1)
        out = self.empty([*x.shape[:at], self.pick([1, 2, 3]), *x.shape[at:]], x.dtype)
        return self.op(f"linalg.broadcast ins({x}) outs({out}) dimensions = [{at}]", *out[1:])

    def draw_reshape(self, x):
        x, shape = self.flat(x) if len(x.shape) > 1 else x, []
        for _ in range(self.pick([1, 2, 3])):
            left = x.shape[0] // math.prod(shape)
            shape.append(self.pick([n for n in range(1, 9) if left % n == 0]))
        shape.append(x.shape[0] // math.prod(shape))
        groups = f"{[list(range(len(shape)))]} output_shape {shape}"
        return self.op(f"tensor.expand_shape {x.name} {groups} : {x.type} into !", shape, x.dtype)

    def draw_concat(self, x):
        at = self.random.integers(len(x.shape))
        shapes = [[*x.shape[:at], size, *x.shape[at + 1 :]] for size in (x.shape[at], 2)]
        pieces = [x, *(self.like(self.pick(shapes), x.dtype) for _ in range(self.pick([1, 2])))]
        shapes[0][at] = sum(each.shape[at] for each in pieces)
        text = f"tensor.concat dim({at}) {operands(pieces).replace(' : ', ' : (')}) -> !"
        return self.op(text, shapes[0], x.dtype)

    def draw_pad(self, x):
        low, high = self.random.integers(0, 3, (2, len(x.shape)))
        indices = listed(f"%i{at}: index" for at in range(len(x.shape)))
        region = f"{{ ^bb0({indices}): tensor.yield {self.number(2, x.dtype)} : {x.dtype} }}"
        text = f"tensor.pad {x.name} low{low.tolist()} high{high.tolist()} {region} : {x.type} to !"
        return self.op(text, low + x.shape + high, x.dtype)

    def draw_pack(self, x):
        order = self.random.permutation(len(x.shape)).tolist()
        tiled = self.random.permutation(len(x.shape))[: self.pick([1, 2])].tolist()
        tiles = {at: self.pick([2, 3, 4]) for at in tiled}
        outer = [-(-x.shape[at] // tiles.get(at, 1)) for at in order]
        out = self.empty([*outer, *tiles.values()], x.dtype)
        how = (
            f"outer_dims_perm = {order} inner_dims_pos = {tiled} inner_tiles = {[*tiles.values()]}"
        )
        if self.pick([0, 1]):
            padding = f"padding_value({self.number(1, x.dtype)} : {x.dtype})"
            text = f"linalg.pack {x.name} {padding} {how} into {out.name} : {x.type} -> !"
            return self.op(text, *out[1:])
        packed, into = self.like(*out[1:]), self.empty(*x[1:])
        text = f"linalg.unpack {packed.name} {how} into {into.name} : {packed.type} -> !"
        return self.op(text, *x[1:])
