"""ONNX's own node cases. Each passes or is refused for a stated reason, and none gives a wrong value.

The tests run one in four of those that only spell an operator out. `python tests/soak.py node-cases` runs them all.
"""

import re
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import onnx

import loopscope as ls
import loopscope.onnx
from loopscope.onnx import backend

# What may be refused, by the words of the refusal. The manual lists the same.
REFUSALS = (
    "the dtypes are",
    "training mode",
    "not a tensor",
    "in dispute",
    "one-sided",
    "is not supported",
    "lists the",
)
MANUAL = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text(encoding="utf-8")


@cache
def node_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    if onnx.__version__.startswith("1.17."):  # whose expected values wrap around, where the standard saturates
        cases = [each for each in cases if not re.search("qlinearmatmul.*_int8", each.name)]
    return cases


def passes(case):
    try:
        prepared = backend.prepare(case.model)
        for data in case.data_sets:
            inputs, outputs = ([onnx.numpy_helper.to_array(v) if hasattr(v, "dims") else v for v in e] for e in data)
            for ours, theirs in zip(prepared.run(inputs), outputs, strict=True):
                rtol = max(case.rtol, 2**-6 * (ours.dtype.name == "bfloat16"))  # as in ONNX's own runner
                np.testing.assert_allclose(ours, theirs, rtol, case.atol, err_msg=case.name, strict=True)
    except ls.LoopscopeError as error:
        assert any(words in str(error) for words in REFUSALS), f"{case.name}: {error}"
        return False
    return True


def test_the_standards_node_cases():
    plain, expanded = ([each for each in node_cases() if ("_expanded" in each.name) == kind] for kind in (False, True))
    assert sum(map(passes, plain)) > 0.7 * len(plain) and sum(map(passes, expanded[::4])) > 0.7 * len(expanded[::4])


def test_the_manual_lists_the_supported_operators():
    assert {each.rpartition(".")[2] for each in loopscope.onnx.supported_operators()} <= set(re.findall(r"\w+", MANUAL))


def check_the_stated_count():
    count = sum(map(passes, node_cases()))
    print(f"{count} of the {len(node_cases())} node cases of onnx {onnx.__version__} pass")
    stated, version = re.search(r"(\d+) of the \d+ node cases of onnx (\S+?) pass", MANUAL).groups()
    assert count == int(stated) or not onnx.__version__.startswith(version)
