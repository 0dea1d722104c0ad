"""PyTorch's modules in, and kernels out as its operators. Each family of networks is exported by PyTorch itself."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import loopscope as ls
import loopscope.torch
from loopscope import ops
from loopscope_explorer import explore
from loopscope_explorer.state.actions import perform


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.Hardswish(), nn.Dropout())
        self.inner = nn.Sequential(nn.AvgPool2d(2), nn.ConvTranspose2d(8, 4, 4, 2, 1))

    def forward(self, x):
        y = self.first(x)
        y = functional.pixel_shuffle(torch.cat([y, self.inner(y)], 1), 2)
        return functional.interpolate(y, size=x.shape[2:], mode="bilinear")


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm, self.mix = nn.Embedding(50, 16), nn.RMSNorm(16), nn.Linear(16, 48)

    def forward(self, x):
        angles = (x > 0).cumsum(1)[..., None] * torch.arange(16) / 16
        y = self.norm(self.table(x) * angles.cos() + angles.sin())
        q, k, v = self.mix(y).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        return torch.einsum("bti,vi->bv", y[:, -1:], self.table.weight)


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.frames, self.memory = nn.Conv1d(1, 6, 5, 3), nn.LSTM(6, 8, batch_first=True, bidirectional=True)

    def forward(self, x):
        steps, (last, _) = self.memory(self.frames(x[:, None]).abs().log1p().transpose(1, 2))
        return steps.log_softmax(2), last


FAMILIES = {
    "vision": (Segmenter, lambda n: torch.randn(n - 1, 3, 2 * n, 4 * n), {0: "batch", 2: "height", 3: "width"}),
    "text": (Decoder, lambda n: torch.randint(0, 50, (n - 1, 3 * n)), {0: "batch", 1: "length"}),
    "speech": (Listener, lambda n: torch.randn(n - 1, 40), {0: "batch"}),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_one_kernel_gives_a_modules_results_at_several_sizes(family):
    torch.manual_seed(0)
    make, example, sizes = FAMILIES[family]
    module = make()
    kernel = ls.auto_schedule(loopscope.torch.load(module, (example(4),), dynamic_shapes={"x": sizes})).build()
    assert module.training
    for x in (example(2), example(5)):
        ours, theirs = (each if isinstance(each, tuple) else (each,) for each in (kernel(x=x), module.eval()(x)))
        torch.testing.assert_close([torch.from_numpy(each) for each in ours], list(theirs), atol=1e-4, rtol=1e-4)


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


def test_what_cannot_be_loaded_says_why():
    x = torch.ones(3)
    for given, error, message in [
        ((torch.relu, (x,)), ls.ArgumentError, "takes a torch.nn.Module"),
        ((Branching(), (x, x)), ls.ArgumentError, "does not fit the forward"),
        ((Branching(), (x,)), ls.DefinitionError, "PyTorch cannot export Branching"),
    ]:
        with pytest.raises(error, match=message):
            loopscope.torch.load(*given)
    with pytest.raises(ls.ArgumentError, match="needs an example"):
        explore(Branching())


def test_the_explorer_times_pytorch_beside_the_whole_module():
    ex = explore(nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4)), (torch.randn(5, 8),))
    perform(ex.workbench, "measure")
    assert ex.wait(120) and ex.page.tab["name"] == "map" and len(ex.page.tab["groups"]) == 2
    assert len(ex.timings) >= 2 and ex.timings["correct"].all() and "PyTorch" in ex.timings.to_string()
    ex.close()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_a_kernel_shares_a_tensors_memory(dtype):
    kernel = ls.Schedule(ops.negative(ls.placeholder((2, 3), dtype, "x"))).build()
    x = torch.arange(6).reshape(2, 3).to(getattr(torch, dtype)).requires_grad_(dtype != "int64")
    out, seen, run = torch.zeros_like(x), [], kernel._run
    kernel._run = lambda arrays, *more: (seen.extend(each.ctypes.data for each in arrays), run(arrays, *more))
    assert kernel(x, out=out) is out and torch.equal(out, -x) and seen == [x.data_ptr(), out.data_ptr()]
    assert np.array_equal(kernel(x.T.contiguous().T), kernel(x))
    for wrong, message in (({"x": x.to("meta")}, "cannot be shared"), ({"x": x, "out": x}, "overlaps x")):
        with pytest.raises(ls.ArgumentError, match=message):
            kernel(**wrong)


def test_a_custom_operator_works_under_compile_at_any_size():
    n = ls.var("n")
    x = ls.placeholder((2 * n, 4), name="in")
    s = ls.auto_schedule([ops.slice(x, [1], [2**31], [0], [3]), ops.argmax(x)])
    op = loopscope.torch.custom_op(s, "mine::rows")
    torch.library.opcheck(op, (torch.randn(6, 4),))
    compiled = torch.compile(
        lambda x: [each + 1 for each in op(x * 2)], fullgraph=True, dynamic=True, backend="aot_eager"
    )
    for rows in (6, 14):
        x = torch.randn(rows, 4)
        torch.testing.assert_close(compiled(x), [x[1::3] * 2 + 1, x.argmax(1) + 1])
    with pytest.raises(ls.ArgumentError, match="must have shape"):
        op(torch.randn(6, 5))
    with pytest.raises(ls.ArgumentError, match="two identifiers"):
        loopscope.torch.custom_op(s, "rows")


def test_the_manuals_examples_run():
    names = {}
    for block in re.findall(
        r"```py\n(.*?)```", (Path(__file__).parents[2] / "docs/pytorch.md").read_text("utf-8"), re.S
    ):
        exec(block, names)
    assert names["y"].shape == (5, 32) and names["z"].shape == (8, 32) and names["z"].min() == 0
