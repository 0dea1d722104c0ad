"""Random steps on small graphs that take their turn at every operator of the library."""

import inspect
import random
from contextlib import suppress
from functools import lru_cache

import numpy as np

import loopscope as ls
from helpers import run
from loopscope import ops
from loopscope.checking.arithmetic import Value
from loopscope.checking.baseline import numpy_baseline
from loopscope.checking.checker import Checker as Trial
from loopscope.checking.checker import differs
from loopscope.ir import dtypes
from random_programs import random_step

SCHEDULES_OF_A_GRAPH = 4
_RANKS = {"conv2d": [4], "quantized_conv2d": [4], "max_pool2d": [4], "avg_pool2d": [4], "lrn": [3, 4]}
_RANKS |= dict.fromkeys(("attention", "depth_to_space", "space_to_depth"), (4,)) | dict.fromkeys(
    ("rnn", "gru", "lstm"), (3,)
)
_BYTES = ("int8", "uint8")


class LibraryGraph:
    def __init__(self, number):
        self.random, self.numbers = random.Random(number), np.random.default_rng(number)
        self.name = ops.__all__[number % len(ops.__all__)]
        for _ in range(1000):
            self.sizes = {"n": self.pick(1, 2, 5)} if self.random.random() < 0.15 else {}
            x = self.first_input()
            x = self.called(self.random.choice(ops.__all__), x) if self.random.random() < 0.6 else x
            if made := x and self.called(self.name, x):
                break
        else:
            raise AssertionError(f"ops.{self.name} refused every call; give its arguments in the table `special`")
        for _ in range(self.pick(0, 1, 1, 2)):
            made = self.called(self.pick(self.random.choice(ops.__all__), "sum", "max", "add", "pad"), made) or made
        made = ops.abs(made) if self.random.random() < 0.3 else made  # something to absorb a reduction
        self.start = ls.Schedule(made)
        definition = self.start._plan.definition
        # A window or a reflection may need a larger size.
        while not all(
            each.met(dict.fromkeys(definition.sizes, self.sizes.get("n"))) for each in definition.requirements
        ):
            self.sizes["n"] += 1
        self.sizes = {var.name: self.sizes[var.name] for var in definition.sizes}

    def pick(self, *options):
        return self.random.choice(options)

    def first_input(self):
        shape = [self.pick(1, 2, 3, 4, 5, 7) for _ in range(self.pick(*_RANKS.get(self.name, [1, 2, 2, 3, 3, 4])))]
        shape[-1] = self.pick(shape[-1], 8, 11, 19)
        shape[0] = ls.var("n") if self.sizes else shape[0]
        return ls.placeholder(shape, self.pick(*["float32"] * 4, *dtypes.ALL))

    def other(self, shape, dtype, low=-1, high=1):
        if not all(isinstance(n, int) for n in shape) or (low < 0 and self.random.random() < 0.5):
            return ls.placeholder(shape, dtype)
        scale = 1 if dtype in dtypes.FLOATS else 100
        return ls.constant(
            (self.numbers.uniform(low, high, shape) * scale).astype("int64" if scale > 1 else dtype).astype(dtype)
        )

    def called(self, name, x):
        """None if the operator does not take this tensor."""
        with suppress(ls.DefinitionError):
            made = getattr(ops, name)(*self.arguments(name, x)) if x.ndim else None
            return made if made and np.prod([n if isinstance(n, int) else 5 for n in made.shape]) < 3000 else None
        return None

    def arguments(self, name, x):
        pick, dtype, axis = self.pick, x.dtype, self.random.randrange(-x.ndim, x.ndim)
        channels, last = x.shape[min(1, x.ndim - 1)], x.shape[-1]
        like = self.other(x.shape[self.random.randint(0, x.ndim) :], dtype)

        def places(shape):
            return ls.constant(self.numbers.integers(-3, 6, shape)) if not self.sizes else ls.placeholder(shape, "int8")

        combine, modes = pick("last", "sum", "prod", "max"), pick("nearest", "linear", "cubic")
        scale = pick(0.02, 0.5, self.other((channels,), "float32", 0.01, 0.1))
        if name == "conv_transpose":
            w = self.other((channels, pick(1, 2), *(pick(1, 2, 3) for _ in x.shape[2:])), dtype)
            return x, w, pick(1, 2, 3), pick(0, 0, 1), pick(1, 2), 1, pick(0, 1)
        if name in ("rnn", "gru", "lstm"):
            rows, units = {"rnn": 1, "gru": 3, "lstm": 4}[name] * 3, 3
            weights = self.other((rows, last), dtype), self.other((rows, units), dtype), self.other((rows,), dtype)
            return x, *weights, pick(None, self.other((channels, units), dtype)), pick(None, places((channels,)))
        if "conv" in name:
            groups = pick(1, 1, channels if isinstance(channels, int) else 1)
            kernel = [pick(1, 2, 3) for _ in x.shape[2:]]
            w = self.other((groups * pick(1, 2, 5), channels // groups, *kernel), dtype)
            zero_points = [pick(0, 5), pick(0, 3)] * ("quantized" in name)
            return (
                x,
                w,
                *zero_points,
                pick(1, 1, 2),
                pick(0, 1, [pick(0, 1, 2) for _ in kernel * 2]),
                pick(1, 2),
                groups,
            )
        if name.endswith(("pool", "pool2d")) and "global" not in name:
            return x, pick(2, 3), pick(1, 2), pick(0, 1), pick(False, True)
        if name in ("sum", "prod", "mean", "max", "min"):
            return x, pick(None, axis, axis), pick(False, True)
        if name in ("argmax", "argmin", "softmax", "log_softmax", "flatten", "unsqueeze"):
            return x, axis
        special = {
            "attention": lambda: [
                x,
                self.other(x.shape, dtype),
                None,
                pick(None, 0.5),
                pick(False, True),
                pick(0, 2.0),
            ],
            "cumprod": lambda: [axis, pick(False, True), pick(False, True)],
            "cumsum": lambda: [axis, pick(False, True), pick(False, True)],
            "depth_to_space": lambda: [pick(1, 2, 2), pick("DCR", "CRD")],
            "ensure_shape": lambda: [x.shape],
            "gather_elements": lambda: [places(x.shape), axis],
            "gather_nd": lambda: [places((3, pick(1, x.ndim)))],
            "grid_sample": lambda: [
                self.other((x.shape[0], *[3] * (x.ndim - 2), max(x.ndim - 2, 0)), dtype),
                pick("linear", "linear", "cubic" if x.ndim < 5 else "linear"),
                pick("zeros", "border", "reflection"),
                pick(False, True),
            ],
            "group_norm": lambda: [pick(1, 2), self.other((channels,), dtype), self.other((channels,), dtype), 0.1],
            "one_hot": lambda: [5, axis],
            "resize": lambda: [
                [pick(n, n, n * 2, (n + 1) // 2, 5) for n in x.shape],
                modes,
                None,
                pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"),
                pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
                -0.75,
                pick(False, True),
                pick(False, True),
            ],
            "rms_norm": lambda: [self.other((last,), dtype), -1, 0.1],
            "rotary_embedding": lambda: [*(self.other((2,), dtype) for _ in range(2)), pick(False, True)],
            "scatter_elements": lambda: [places(x.shape), self.other(x.shape, dtype), axis, combine],
            "scatter_nd": lambda: [places((4, 1)), self.other((4, *x.shape[1:]), dtype), combine],
            "space_to_depth": lambda: [pick(1, 2, 2), pick("DCR", "CRD")],
            "top_k": lambda: [pick(1, 2, 3), axis, pick(False, True)],
            "triangle": lambda: [pick(-1, 0, 2), pick(False, True)],
            "batch_norm": lambda: [self.other((channels,), dtype, low) for low in (-1, -1, -1, 0.5)],
            "bias_add": lambda: [self.other((channels,), dtype)],
            "broadcast_to": lambda: [(2, *(3 if n == 1 else n for n in x.shape))] if not self.sizes else [x.shape],
            "cast": lambda: [pick("float32", "float64", "int8", "int32", "bool")],
            "clip": lambda: [pick(None, 0), 1],
            "dense": lambda: [self.other((5, last), dtype), pick(None, self.other((5,), dtype))],
            "dequantize": lambda: [scale, pick(0, 7)],
            "gather": lambda: [self.other(pick((3,), (2, 2), ()), "int32"), axis],
            "layer_norm": lambda: [self.other((last,), dtype), None, -1, 0.1],
            "lrn": lambda: [pick(2, 3, 5), 0.5],
            "matmul": lambda: [self.other((last, pick(1, 6, 9)), dtype)],
            "pad": lambda: [
                [(pick(0, 2), pick(0, 1)) for _ in x.shape],
                0,
                pick("constant", "edge", "reflect", "wrap"),
            ],
            "prelu": lambda: [like],
            "quantize": lambda: [scale, pick(0, 7), pick(*_BYTES)],
            "quantized_dense": lambda: [self.other((5, last), "int8"), pick(0, 9), pick(0, -2)],
            "quantized_matmul": lambda: [self.other((last, 9), "uint8"), pick(0, 9), self.other((9,), "uint8", 0)],
            "requantize": lambda: [scale, pick(0, 7), pick(*_BYTES)],
            "reshape": lambda: [x.shape[::-1]],
            "slice": lambda: [[pick(0, 0, -1)], [2**31], [axis], [pick(1, 2)]],
            "tile": lambda: [[pick(1, 2) for _ in x.shape]],
            "transpose": lambda: [self.random.sample(range(x.ndim), x.ndim)],
        }
        if name == "einsum":
            return (
                self.random.choice(["...,...->...", "...i,...i->...", "...i,...j->...ij"][: 1 + 2 * bool(x.ndim)]),
                x,
                x,
            )
        if name in ("concat", "where"):
            twin = self.other(x.shape, dtype)
            return ([x, twin], axis) if name == "concat" else (self.other(x.shape[-1:], "bool"), x, like)
        required = sum(p.default is p.empty for p in inspect.signature(getattr(ops, name)).parameters.values())
        return (x, *special[name]()) if name in special else (x, like)[:required]


@lru_cache(maxsize=1)
def _prepared(number):
    graph = LibraryGraph(number)
    definition = graph.start._plan.definition
    trial = Trial(definition, definition.bind_sizes(graph.sizes, {}), {})
    # The operators' NumPy references share nothing with their formulas. They round a little differently.
    ((_, (ours, slack)),), theirs = trial.expected, np.empty(trial.shapes[0], definition.outputs[0].dtype)
    with np.errstate(all="ignore"):
        numpy_baseline(definition, trial.inputs, [theirs], trial.sizes)()
        size = np.abs(np.nan_to_num(ours.astype(float), posinf=0, neginf=0))
        name = ours.dtype.name
        share = max(1e-4, 4 * float(dtypes.float_limits(name).eps)) if name in dtypes.FLOATS else 0
        allowed = 4 * (0 if slack is None else slack) + share * (size + size.mean())
    assert not differs(theirs.reshape(-1), Value(ours, allowed)).any(), "the formulas differ from NumPy"
    return graph, trial


def check_library(seed):
    """Returns the schedule, and whether the reference could tell."""
    graph, trial = _prepared(seed // SCHEDULES_OF_A_GRAPH)
    s, choose = graph.start, random.Random(seed)
    for _ in range(choose.randint(2, 7)):
        s = random_step(choose, s, "cpu", ("absorb", "store_at"))
    verdict = trial.check([run(s, *trial.inputs, sizes=graph.sizes)])
    assert verdict.correct is not False, verdict.message
    return s, bool(verdict.correct)
