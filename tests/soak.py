"""The property tests, at length: `python tests/soak.py KIND [count] [first seed] [processes]`.

cpu                      random formulas and steps; every fifth also under AddressSanitizer
recurrences              the same with scans, ragged axes, scatters and reducers; every 25th under AddressSanitizer
opencl, webgpu           as cpu, for a GPU; run the first under `oclgrind --data-races` too
recurrences-opencl       as recurrences, for a GPU; likewise recurrences-webgpu
pipelined-opencl         random steps around `pipeline`; likewise pipelined-webgpu
library                  random steps on graphs of every library operator
rules-cpu, rules-opencl  larger graphs, by random implementations and knobs
algorithms               random steps after winograd, online_softmax, narrow, tensorize and fill_directly
partitions               random graphs with random accelerators
files                    random damage to saved schedules, histories, exercises and records
"""

import sys
import tempfile
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import loopscope as ls
from accelerators.test_partition import check_partition
from fuzzing import check_damage
from gpu_cases import pipelined_case, random_case, recurrent_case
from loopscope.runtime.gpu.devices import NotRun
from loopscope.steps.step import STEP_TYPES
from onnx_import.test_node_cases import check_the_stated_count
from random_graphs import check_rules
from random_library import check_library
from random_programs import FOR_A_GPU, NEED_THEIR_FORMULA, Program, kind_of
from random_recurrences import RecurrentProgram
from steps.test_algorithms import CHECKS
from steps.test_random_schedules import check_kept, check_sanitized, check_values

_RARE = {"skew", *FOR_A_GPU, *NEED_THEIR_FORMULA}


def on_cpu(seed, folder, kind):
    program, schedule = check_values(seed, kind)
    if seed % (5 if kind is Program else 25) == 0:
        check_sanitized(program, schedule, folder, (16, 32, 64)[seed % 3])
    if seed % 5 == 1:
        check_kept(program, schedule, folder)
    return schedule


def on_gpu(seed, kind):
    family, _, target = kind.rpartition("-")
    case = {"": random_case, "recurrences": recurrent_case, "pipelined": pipelined_case}[family](seed, target)
    case.check(target)
    assert case.schedule.lower().lines
    if seed % 5 == 0:
        case.check("cpu")
    return case.schedule


def try_seed(target, seed):
    """The kinds of step and the operators that it had, and its failure."""
    told = True
    warnings.simplefilter("ignore", ls.WrapWarning)  # random computations wrap on purpose
    try:
        with tempfile.TemporaryDirectory() as folder:
            if target == "files":
                check_damage(seed, Path(folder))
                return set(), set(), None
            if target == "library":
                schedule, told = check_library(seed)
            elif target == "algorithms":
                schedule = CHECKS[seed % len(CHECKS)](seed // len(CHECKS))
            elif target == "partitions":
                schedule = check_partition(seed)
            elif target.startswith("rules-"):
                schedule = check_rules(seed, target.removeprefix("rules-"), Path(folder))
            elif target in ("cpu", "recurrences"):
                schedule = on_cpu(seed, Path(folder), Program if target == "cpu" else RecurrentProgram)
            else:
                schedule = on_gpu(seed, target)
        operators = {each.tag.operator for each in schedule._plan.definition.computed if each.tag}
        return set(map(kind_of, schedule.steps)), operators if told else None, None
    except NotRun as refusal:  # Mesa's driver for CPUs has a limit on a thread's iterations
        print(f"seed {seed} was not run: {refusal}", flush=True)
        return set(), set(), None
    except Exception:
        return set(), set(), f"seed {seed}: {traceback.format_exc(limit=-3)[-1200:]}"


def main(target="cpu", count=5000, first=0, processes=None):
    if target == "node-cases":
        return check_the_stated_count()
    kinds, failures = Counter(dict.fromkeys(set(STEP_TYPES) - _RARE, 0)), 0
    operators, unchecked = Counter(dict.fromkeys(ls.ops.__all__, 0)), 0
    with ProcessPoolExecutor(processes) as pool:
        for used, called, failure in pool.map(partial(try_seed, target), range(first, first + count), chunksize=8):
            kinds.update(used)
            operators.update(called or ())
            unchecked += called is None
            if failure:
                failures += 1
                print(failure, flush=True)
    print(", ".join(f"{kind} {kinds[kind] / count:.1%}" for kind in sorted(kinds)))
    if target == "library":
        rarest, times = operators.most_common()[-1]
        print(f"The rarest operator is {rarest}, in {times}. For {unchecked}, the reference could not tell.")
    print(f"{count} cases, {failures} failures")
    return failures > 0 or (
        target in ("cpu", "library") and min(kinds[each] for each in set(kinds) - _RARE) < 0.05 * count
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2], *map(int, sys.argv[2:])))
