"""Random graphs of library operators, large enough for every rule, scheduled with random implementations and knobs."""

import random
from contextlib import suppress

import numpy as np

import loopscope as ls
from helpers import run
from loopscope import ops
from loopscope.auto.automatic import Graph
from loopscope.auto.rules.knobs import Knobs
from loopscope.checking.baseline import numpy_baseline
from loopscope.checking.checker import Checker as Trial

UNARY = "relu abs negative sigmoid tanh softplus silu gelu elu leaky_relu hard_sigmoid erf identity".split()  # noqa: SIM905


class RandomGraph:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.dtype = self.pick("float32", "float32", "float32", "float64")
        self.sizes = {"n": self.pick(1, 2, 5)} if self.random.random() < 0.2 else {}
        batch = ls.var("n") if self.sizes else self.pick(1, 1, 2, 3)
        shape = self.pick(
            (batch, self.pick(1, 3, 4, 8, 12, 32), self.pick(5, 7, 14, 19), self.pick(6, 7, 16, 37, 70)),
            (batch, self.pick(4, 6, 16, 24), self.pick(7, 9), self.pick(7, 12)),
            (batch * self.pick(1, 7, 40), self.pick(1, 10, 33, 100, 300)),
            (batch, self.pick(5, 24), self.pick(17, 64, 130)),
            (self.pick(50, 1000, 70_001),),
        )
        self.tensors = [ls.placeholder(shape, self.dtype)]
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("make_")]
        kinds += [self.make_unary, self.make_conv, self.make_conv, self.make_product]
        wanted = self.random.randint(2, 6)
        while len(self.tensors) < wanted:
            with suppress(ls.DefinitionError):
                made = self.random.choice(kinds)(self.tensors[-1])
                self.tensors += [made] if made is not None and self.count(made) <= 200_000 else []
        self.outputs = self.tensors[-1:] + [each for each in self.tensors[1:-1] if self.random.random() < 0.1]

    def pick(self, *options):
        return self.random.choice(options)

    def count(self, x):
        return np.prod([n if isinstance(n, int) else 40 for n in x.shape])

    def weights(self, *shape):
        if all(isinstance(n, int) for n in shape) and self.random.random() < 0.5:
            return ls.constant(self.numbers.uniform(-1, 1, shape).astype(self.dtype))
        return ls.placeholder(shape, self.dtype)

    def axis(self, x):
        return self.random.randrange(-x.ndim, x.ndim) if x.ndim else 0

    def make_unary(self, x):
        return getattr(ops, self.pick(*UNARY))(x)

    def make_pair(self, x):
        same = [each for each in self.tensors if each.extents == x.extents]
        other = self.pick(self.pick(*same), self.weights(*x.shape[self.random.randint(0, x.ndim) :]))
        return self.pick(ops.add, ops.subtract, ops.multiply, ops.maximum)(x, other)

    def make_channel_wise(self, x):
        if x.ndim > 1:
            scale, bias, mean = (self.weights(x.shape[1]) for _ in range(3))
            return self.pick(ops.bias_add(x, bias), ops.batch_norm(x, scale, bias, mean, ops.exp(scale)))
        return None

    def make_conv(self, x):
        if not 3 <= x.ndim <= 5 or not isinstance(x.shape[1], int):
            return None
        groups = self.pick(1, 1, 1, 2, x.shape[1])
        kernel = [self.pick(1, 1, 3, 3, 2, 5) for _ in x.shape[2:]]
        w = self.weights(groups * self.pick(*(1, 2) if groups > 2 else (1, 5, 16, 24)), x.shape[1] // groups, *kernel)
        padding = [self.pick(0, 1, 2) for _ in kernel * 2] if self.random.random() < 0.6 else 0
        return (ops.conv2d if x.ndim == 4 else ops.conv)(x, w, self.pick(1, 1, 2), padding, self.pick(1, 1, 2), groups)

    def make_pool(self, x):
        pool = self.pick(ops.max_pool, ops.avg_pool, ops.max_pool2d, ops.avg_pool2d)
        return pool(x, self.pick(2, 3), self.pick(1, 2), self.pick(0, 1), self.pick(False, True))

    def make_product(self, x):
        if not x.ndim or self.count(x) > 30_000:
            return None
        width = self.pick(1, 7, 16, 50)
        if self.random.random() < 0.5:
            return ops.dense(x, self.weights(width, x.shape[-1]), self.pick(None, self.weights(width)))
        return ops.matmul(x, self.weights(*x.shape[self.random.randint(0, x.ndim) : -2], x.shape[-1], width))

    def make_normalized(self, x):
        return self.pick(
            lambda: ops.softmax(x, self.axis(x)),
            lambda: ops.softmax(x),
            lambda: ops.log_softmax(x, self.axis(x)),
            lambda: ops.layer_norm(x, self.weights(*x.shape[-1:]), None, self.axis(x), 0.1),
            lambda: ops.lrn(x, self.pick(2, 3, 5), 0.5),
            lambda: ops.subtract(x, ops.mean(x, self.axis(x), True)),
        )()

    def make_reduced(self, x):
        if self.random.random() < 0.2:
            return self.pick(ops.global_avg_pool, ops.global_max_pool)(x)
        return self.pick(ops.sum, ops.mean, ops.max, ops.min)(
            x, self.pick(None, self.axis(x), self.axis(x)), self.pick(0, 1)
        )

    def make_moved(self, x):
        axis = self.axis(x)
        return self.pick(
            lambda: ops.transpose(x, self.random.sample(range(x.ndim), x.ndim)),
            lambda: ops.flatten(x, axis),
            lambda: ops.reshape(x, x.shape[::-1]),
            lambda: ops.unsqueeze(x, axis),
            lambda: ops.concat([x, ops.relu(x), self.weights(*x.shape)], axis),
            lambda: ops.slice(x, [self.pick(0, 0, -1)], [2**31], [axis], [self.pick(1, 2)]),
            lambda: ops.pad(x, [(self.pick(0, 2), self.pick(0, 1)) for _ in x.shape], 0, self.pick("constant", "edge")),
            lambda: ops.gather(x, ls.constant(np.array([0, -1, 0], "int32")), axis),
        )()

    def make_stencils(self, x):
        if x.ndim < 2 or not all(isinstance(n, int) and n > 4 for n in x.shape[-2:]):
            return None
        *outer, height, width = x.shape
        rows = ls.compute((*outer, height, width - 2), lambda *i: sum(x[(*i[:-1], i[-1] + k)] for k in range(3)) / 3)
        return ls.compute(
            (*outer, height - 2, width - 2), lambda *i: sum(rows[(*i[:-2], i[-2] + k, i[-1])] for k in range(3))
        )

    def schedule(self, target):
        return by_random_rules(self.outputs, target, self.random)


def by_random_rules(outputs, target, choose):
    """By the defaults, which must never fail, or by random choices, which may be refused."""
    graph, chosen = Graph(outputs, target, fuse=choose.random() < 0.9), {}
    for group, *_ in graph.distinct() if choose.random() < 0.6 else ():
        strategy = graph.strategy(group)
        implementation = choose.choice([each for each, refusal in strategy.candidates if refusal is None])
        with suppress(ls.ScheduleError, ls.BuildError):
            s = strategy.schedule(implementation, Knobs(lambda _, options: choose.randrange(len(options))))
            chosen[group] = s if target.kind == "cpu" or s.source(target) else None
    return graph.assembled(chosen)


def check_rules(seed, kind, folder):
    graph = RandomGraph(seed)
    target = ls.target("cpu", threads=1 + seed % 2) if kind == "cpu" else ls.target(kind)
    s = graph.schedule(target)
    definition = s._plan.definition
    sizes = {var.name: graph.sizes[var.name] for var in definition.sizes}
    trial = Trial(definition, definition.bind_sizes(sizes, {}), {}, least_ulps=target.math_ulps)
    trial = trial.allowing(s.program.tolerance)
    results = run(s, *trial.inputs, sizes=sizes) if kind == "cpu" else s.build(target)(*trial.inputs, sizes=sizes)
    results = results if isinstance(results, tuple) else (results,)
    assert (verdict := trial.check(results)).correct is not False, verdict.message
    # The operators' NumPy references share nothing with their formulas.
    expected = [np.empty_like(each) for each in results]
    with np.errstate(all="ignore"):
        numpy_baseline(definition, trial.inputs, expected, trial.sizes)()
    for ours, theirs in zip(results, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=5e-3, atol=2e-3 * np.abs(theirs).max(initial=0.05))
    s.save(folder / "kept.json")
    script = {}
    exec(s.to_python(), script)
    for again in (ls.load(folder / "kept.json"), script["schedule"]) if seed % 3 == 0 else ():
        assert str(again.lower()) == str(s.lower())
    return s
