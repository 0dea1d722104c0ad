"""`loopscope bench`: each figure beside its baseline or its goal, all from one run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

import loopscope as ls
from loopscope.inspection.devices import chosen_compiler

from . import (
    algorithms,
    analyses,
    automatic,
    compiler,
    everyday,
    exporting,
    gpu,
    growth,
    hinted,
    kernels,
    page,
    plain_loops,
    real_models,
    soak,
    tuning,
    verdicts,
)
from .figures import Figure

SUITES = {
    "kernels": kernels.figures,
    "auto": automatic.figures,
    "everyday": everyday.figures,
    "loops": plain_loops.figures,
    "algorithms": algorithms.figures,
    "hints": hinted.figures,
    "tuning": tuning.figures,
    "compiler": compiler.figures,
    "growth": growth.figures,
    "export": exporting.figures,
    "analyses": analyses.figures,
    "verdicts": verdicts.figures,
    "page": page.figures,
    "soak": soak.figures,
    "gpu": gpu.figures,
}
ON_MODELS = {"models": real_models.speeds, "checks": real_models.checks, "maps": real_models.maps}


def _setting() -> Iterator[str]:
    tools = chosen_compiler()
    blas = [each for each in threadpool_info() if each["user_api"] == "blas"]
    libraries = ", ".join(f"{each['internal_api']} {each['version']} ({each.get('architecture')})" for each in blas)
    yield f"{ls.target().device}, {tools.vector_bytes}-byte vectors; {tools.version}"
    yield f"NumPy {np.__version__} with {libraries or 'a BLAS whose threads cannot be set'}"


def run(suites: Sequence[str], models: Sequence[Path] = ()) -> list[Figure]:
    """With `models`, which are ONNX files, the default suites are those that take such files."""
    print(*_setting(), sep="\n")
    figures = []
    for suite in suites or (ON_MODELS if models else SUITES):
        print(f"\n{suite}")
        for figure in ON_MODELS[suite](models) if suite in ON_MODELS else SUITES[suite]():
            print(f"  {figure}", flush=True)
            figures.append(figure)
    verdicts = [figure.met for figure in figures if figure.met is not None]
    print(f"\n{sum(verdicts)} of {len(verdicts)} goals met")
    return figures
