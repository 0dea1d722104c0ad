"""The property test of `test_random_schedules.py`, at length: `python tests/soak.py cpu [count] [first seed]`.

Every fifth schedule also runs under AddressSanitizer. With `opencl`, the schedules are for a GPU; run that under
`oclgrind --data-races` too. With `rules-cpu` or `rules-opencl`, graphs of library operators get random implementations
and knobs. With `partitions`, random graphs get random accelerators.
It prints the share of schedules that have each kind of step.
"""

import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from gpu_cases import random_case
from loopscope.schedule.step import STEP_TYPES
from random_graphs import check_rules
from random_programs import kind_of
from test_partition import check_partition
from test_random_schedules import check_kept, check_sanitized, check_values


def on_cpu(seed, folder):
    program, schedule = check_values(seed)
    if seed % 5 == 0:
        check_sanitized(program, schedule, folder, (16, 32, 64)[seed % 3])
    if seed % 5 == 1:
        check_kept(program, schedule, folder)
    return schedule


def on_gpu(seed, target):
    case = random_case(seed)
    case.check(target)
    assert case.schedule.lower().lines
    if seed % 5 == 0:
        case.check("cpu")
    return case.schedule


def try_seed(target, seed):
    try:
        with tempfile.TemporaryDirectory() as folder:
            if target == "partitions":
                schedule = check_partition(seed)
            elif target.startswith("rules-"):
                schedule = check_rules(seed, target.removeprefix("rules-"), Path(folder))
            else:
                schedule = on_cpu(seed, Path(folder)) if target == "cpu" else on_gpu(seed, target)
        return set(map(kind_of, schedule.steps)), None
    except Exception:
        return set(), f"seed {seed}: {traceback.format_exc(limit=-3)[-1200:]}"


def main(target="cpu", count=5000, first=0):
    kinds, failures = Counter(dict.fromkeys(set(STEP_TYPES) - {"bind"}, 0)), 0
    with ProcessPoolExecutor() as pool:
        for used, failure in pool.map(partial(try_seed, target), range(first, first + count), chunksize=5):
            kinds.update(used)
            if failure:
                failures += 1
                print(failure, flush=True)
    print(", ".join(f"{kind} {kinds[kind] / count:.0%}" for kind in sorted(kinds)))
    print(f"{count} schedules, {failures} failures")
    return failures > 0 or (target == "cpu" and min(kinds.values()) < 0.05 * count)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2], *map(int, sys.argv[2:])))
