"""Random computations, each with its value worked out by plain NumPy, and random schedules for them.

Values are small whole numbers, so every order of summation gives the same bits.
"""

import random
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import numpy as np

import loopscope as ls
from loopscope import ops
from loopscope.ir import dtypes

DTYPES = ["float32"] * 4 + ["float64", "int32", "int32", "int8", "uint8", "int16", "int64"]
DTYPES += [name for name in (*dtypes.FLOATS, *dtypes.INTEGERS) if name not in DTYPES]
FOR_A_GPU = {"bind", "pipeline", "shuffle", "warp_tile"}
NEED_THEIR_FORMULA = {"winograd", "online_softmax", "narrow", "tensorize"}  # `steps/test_algorithms.py` brings those
LARGEST_EXACT = 1 << 10  # a product of two, summed a few times, still fits float32's 24 bits


def random_step(choose, s, target, favoured=()):
    """Kinds of step are drawn evenly, so that rare ones get a turn. `favoured` ones, or a GPU's own, come often."""
    by_kind = defaultdict(list)
    for option in (each for each in s.options(target) if is_exact(each.step)):
        by_kind[kind_of(option.step)].append(option)
    kinds = choose.sample(sorted(by_kind), len(by_kind))
    favoured = favoured if target == "cpu" else (*FOR_A_GPU, "shared cache_read", "shared pack", "compute_at")
    if favoured and choose.random() < 0.5:
        kinds.sort(key=lambda kind: kind not in favoured)
    for kind in kinds:
        tried = choose.sample(by_kind[kind], min(len(by_kind[kind]), 6))
        if option := next((each for each in tried if each.refusal is None), None):
            return s.apply(option.step)
    return s


def is_exact(step):
    """Winograd's larger tile divides by 6. `steps/test_algorithms.py` tries it, with a tolerance."""
    return step.kind != "winograd" or step.tile == 2


def kind_of(step):
    return "shared " * (getattr(step, "scope", "") == "shared") + step.kind


def _is_at_a_bound_loop(s, step):
    at = getattr(step, "at", "")
    return at is None or any(loop.name == at and "Idx" in loop.kind for loop in s.plan.stages[step.stage].loops)


class Known(NamedTuple):
    tensor: ls.Tensor
    array: np.ndarray


class Program:
    favoured = ("absorb", "fill_directly")  # few programs allow these, and an early step often rules them out

    def __init__(self, seed, widest="float64"):
        """WebGPU has no float64, so there the `widest` float is float32."""
        self.widest = widest
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.dtype = self.random.choice(DTYPES).replace("float64", widest)
        self.symbolic = self.random.random() < 0.3
        self.inputs, self.sizes = [], {}
        self.known = [self.given([self.extent() for _ in range(self.random.choice([1, 2, 2, 2, 3]))])]
        computed, wanted = [], self.random.randint(1, 4)
        while len(computed) < wanted:
            source = self.known[-1] if self.random.random() < 0.8 else self.random.choice(self.known)
            if made := self.random.choice(self.kinds())(*source):
                computed.append(self.tamed(Known(made[0], np.asarray(made[1]).astype(made[0].dtype))))
                self.known.append(computed[-1])
        self.outputs = computed[-1:] + [each for each in computed[:-1] if self.random.random() < 0.12]

    def kinds(self):
        kinds = [getattr(self, name) for name in dir(Program) if name.startswith("make_")]
        return [*kinds, self.make_reduction, self.make_matmul, self.make_stencil]

    def extent(self):
        length = self.random.choice([1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17, 19, 33])
        if self.symbolic and self.random.random() < 0.6:
            name = f"n{len(self.sizes)}"
            self.sizes[name] = length if self.random.random() < 0.93 else 0
            return ls.var(name), self.sizes[name]
        return length, length

    def given(self, extents):
        shape, lengths = zip(*extents, strict=True) if extents else ((), ())
        array = np.asarray(self.numbers.integers(-4, 5, lengths)).astype(self.dtype)
        if all(isinstance(extent, int) for extent in shape) and self.inputs and self.random.random() < 0.2:
            return Known(ls.constant(array), array)
        self.inputs.append(Known(ls.placeholder(shape, self.dtype), array))
        return self.inputs[-1]

    def tamed(self, known):
        x, a = known
        if a.dtype.kind != "f" or np.abs(a).max(initial=0) <= LARGEST_EXACT / 8:
            return known
        return Known(ls.compute(x.shape, lambda *i: x[i] % 7 - 3), np.asarray(a % 7 - 3))

    def make_elementwise(self, x, a):
        name = self.random.choice(["affine", "relu", "where", "floordiv", "square"])
        formula = {
            "affine": lambda m, v: v * 2 + 1,
            "relu": lambda m, v: m.maximum(v, 1),
            "where": lambda m, v: m.where((v > 1) & (v != 3), v - 1, v * 3),
            "floordiv": lambda m, v: v // 3 + v % 3,
            "square": lambda m, v: m.minimum(v * v, 50),
        }[name]
        return ls.compute(x.shape, lambda *i: formula(ls, x[i])), formula(np, a)

    def make_cast(self, x, a):
        dtype = self.random.choice(["int16", "int64", "float32", self.widest, "bool"])
        if a.dtype.kind != "f" and np.abs(a.astype(float)).max(initial=0) > 100:
            return None
        return ls.compute(x.shape, lambda *i: x[i].astype(dtype).astype(x.dtype) + 1), a.astype(dtype).astype(
            a.dtype
        ) + 1

    def make_pair(self, x, a):
        matching = [each for each in self.known if each.tensor.extents == x.extents and each.tensor is not x]
        start = self.random.randint(0, x.ndim)
        y, b = (
            self.random.choice(matching) if matching else self.given(list(zip(x.shape, a.shape, strict=True))[start:])
        )
        name = self.random.choice(["add", "subtract", "multiply"])
        return getattr(ops, name)(x, y), getattr(np, name)(a, b)

    def make_transpose(self, x, a):
        axes = self.random.sample(range(x.ndim), x.ndim)
        return ops.transpose(x, axes), a.transpose(axes)

    def make_reshape(self, x, a):
        if not all(isinstance(extent, int) for extent in x.shape):
            if self.random.random() < 0.5:
                return ops.reshape(x, (-1,)), a.reshape(-1)
            return ops.reshape(x, x.shape[::-1]), a.reshape(a.shape[::-1])
        shape, left = [], a.size
        for _ in range(self.random.randint(0, 2)):
            shape.append(self.random.choice([n for n in range(1, left + 1) if left % n == 0]))
            left //= shape[-1]
        return ops.reshape(x, (*shape, left)), a.reshape(*shape, left)

    def along(self, x, extent, element):
        """A tensor like `x`, but for one axis. `element` is given a reader along that axis, and the index."""
        axis = self.axis

        def formula(*i):
            return element(lambda at: x[(*i[:axis], at, *i[axis + 1 :])], i[axis])

        return ls.compute((*x.shape[:axis], extent, *x.shape[axis + 1 :]), formula)

    def pick_axis(self, x, a, least=0):
        if not x.ndim:
            return None
        self.axis = self.random.randrange(x.ndim)
        return (x.shape[self.axis], a.shape[self.axis]) if a.shape[self.axis] >= least else None

    def make_stencil(self, x, a):
        if not (picked := self.pick_axis(x, a, 3)):
            return None
        n, at = picked[0], np.arange(picked[1] - 2)
        made = self.along(x, n - 2, lambda read, i: read(i) + read(i + 1) * 2 - read(i + 2))
        return made, a.take(at, self.axis) + a.take(at + 1, self.axis) * 2 - a.take(at + 2, self.axis)

    def make_clamped_stencil(self, x, a):
        if not (picked := self.pick_axis(x, a, 1)):
            return None
        (n, length), shifts = picked, self.random.sample(range(-2, 3), 2)
        made = self.along(x, n, lambda read, i: sum(read(ls.minimum(ls.maximum(i + d, 0), n - 1)) for d in shifts))
        return made, sum(a.take(np.arange(length) + d, self.axis, mode="clip") for d in shifts)

    def make_padding(self, x, a):
        if not (picked := self.pick_axis(x, a)):
            return None
        n = picked[0]
        made = self.along(x, n + 3, lambda read, i: ls.where((i >= 1) & (i < n + 1), read(i - 1), 2))
        return made, np.pad(a, [(1, 2) if axis == self.axis else (0, 0) for axis in range(a.ndim)], constant_values=2)

    def make_concatenation(self, x, a):
        if not x.ndim:
            return None
        matching = [each for each in self.known if each.tensor.extents == x.extents and each.tensor.dtype == x.dtype]
        parts = [Known(x, a), *self.random.choices(matching, k=self.random.randint(1, 2))]
        tensors, arrays = zip(*self.random.sample(parts, len(parts)), strict=True)
        axis = self.random.randrange(x.ndim)
        return ops.concat(tensors, axis), np.concatenate(arrays, axis)

    def make_resample(self, x, a):
        if not (picked := self.pick_axis(x, a, 1)):
            return None
        extent, index = self.random.choice(
            [
                (lambda n: n, lambda m, n, i: n - 1 - i),
                (lambda n: n * 2, lambda m, n, i: i // 2),
                (lambda n: (n + 1) // 2, lambda m, n, i: i * 2),
                (lambda n: n, lambda m, n, i: (i + 3) % n),
                (lambda n: n + 2, lambda m, n, i: m.minimum(m.maximum(i - 1, 0), n - 1)),
            ]
        )
        n, length = picked
        made = self.along(x, extent(n), lambda read, i: read(index(ls, n, i)))
        return made, a.take(index(np, length, np.arange(extent(length))), self.axis)

    def make_gather(self, x, a):
        if not (picked := self.pick_axis(x, a, 1)):
            return None
        places = self.numbers.integers(-2, picked[1] + 2, 6).astype("int32")
        table = ls.constant(places)
        made = self.along(x, 6, lambda read, i: read(ls.minimum(ls.maximum(table[i], 0), picked[0] - 1)))
        return made, a.take(places.clip(0, picked[1] - 1), self.axis)

    def make_window(self, x, a):
        if not (picked := self.pick_axis(x, a, 3)):
            return None
        r, at = ls.reduce_axis(3, "r"), np.arange(picked[1] - 2)
        made = self.along(x, picked[0] - 2, lambda read, i: ls.sum(read(i + r), axis=r))
        return made, sum(a.take(at + shift, self.axis) for shift in range(3))

    def make_reduction(self, x, a):
        if not x.ndim or not a.size:
            return None
        axes = sorted(self.random.sample(range(x.ndim), self.random.randint(1, min(x.ndim, 2))))
        reduced = {axis: ls.reduce_axis(x.shape[axis], f"r{axis}") for axis in axes}
        reducer, after = self.random.choice(["sum", "sum", "max", "min"]), self.random.choice([0, 0, 1])

        def formula(*i):
            kept = iter(i)
            element = x[tuple(reduced[axis] if axis in reduced else next(kept) for axis in range(x.ndim))]
            total = getattr(ls, reducer)(element, axis=list(reduced.values()))
            return total * 2 + 1 if after else total

        total = np.asarray(getattr(np, reducer)(a, axis=tuple(axes))).astype(a.dtype)
        shape = [extent for axis, extent in enumerate(x.shape) if axis not in axes]
        return ls.compute(shape, formula), total * 2 + 1 if after else total

    def make_centred(self, x, a):
        if x.ndim != 2 or not a.size:
            return None
        k = ls.reduce_axis(x.shape[1], "k")
        top = ls.compute(x.shape[:1], lambda i: ls.max(x[i, k], axis=k))
        return ls.compute(x.shape, lambda i, j: top[i] - x[i, j]), a.max(axis=1, keepdims=True) - a

    def make_matmul(self, x, a):
        if not x.ndim or a.shape[-1] > 64:
            return None
        y, b = self.given([(x.shape[-1], a.shape[-1]), self.extent()])
        return ops.matmul(x, y), a @ b

    def make_convolution(self, x, a):
        if x.ndim != 3 or min(a.shape[1:]) < 3 or not 0 < len(a) < 10:
            return None
        w, b = self.given([(2, 2), (x.shape[0], len(a)), (3, 3), (3, 3)])
        r = [ls.reduce_axis(each) for each in w.shape[1:]]
        shape = (2, x.shape[1] - 2, x.shape[2] - 2)
        made = ls.compute(shape, lambda c, i, j: ls.sum(x[r[0], i + r[1], j + r[2]] * w[(c, *r)], axis=r))
        windows = np.lib.stride_tricks.sliding_window_view(a, (3, 3), (1, 2))
        return made, (windows[None] * b[:, :, None, None]).sum((1, 4, 5), dtypes.computed_in(a.dtype.name))

    def start(self):
        return ls.Schedule([each.tensor for each in self.outputs], inputs=[each.tensor for each in self.inputs])

    def schedule(self, most_steps=9):
        s = self.start()
        for _ in range(self.random.randint(1, most_steps)):
            s = random_step(self.random, s, "cpu", self.favoured)
        return s

    def gpu_schedule(self, target="opencl", most_steps=12):
        """A step after which the schedule would pass a GPU's limits is left out."""
        s = self.start()
        for _ in range(self.random.randint(1, most_steps)):
            after = s.map_to_gpu() if self.random.random() < 0.1 else random_step(self.random, s, target)
            with suppress(ls.BuildError):
                after.map_to_gpu().source(target)
                s = after
        return s.map_to_gpu()

    def pipelined_schedule(self, target="opencl"):
        """Random steps seldom reach a shared copy inside a loop that a thread runs, so this one starts with some."""
        s = self.start()
        for stage in s.stages:
            for loop in (each.name for each in s.plan.stages[stage].loops if each.reduces):
                with suppress(ls.ScheduleError):
                    s = s.split(stage, loop, self.random.randint(1, 4))
        s = s.map_to_gpu()
        for kinds in (
            [("shared cache_read", "shared pack")] * 3 + [("pipeline",)] * 2 + [()] * self.random.randint(0, 4)
        ):
            found = [e.step for e in s.options(target) if not e.refusal and (kind_of(e.step) in kinds or not kinds)]
            found = [each for each in found if is_exact(each) and not (kinds and _is_at_a_bound_loop(s, each))]
            with suppress(ls.BuildError):
                after = s.apply(self.random.choice(found)).map_to_gpu() if found else s
                after.source(target)
                s = after
        return s

    def sizes_for(self, schedule):
        return {var.name: self.sizes[var.name] for var in schedule._plan.definition.sizes}
