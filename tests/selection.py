"""Which tests are quick. A test is, unless `slow.txt` lists it or its file."""

from collections import Counter
from pathlib import Path

TESTS = Path(__file__).parent
SLOW = {line for line in (TESTS / "slow.txt").read_text(encoding="utf-8").splitlines() if not line.startswith("#")}
QUICK_CASES = 2  # of a test with parameters, since some have hundreds of cases


def is_slow(test):
    file = f"{test.path.parent.name}/{test.path.name}"
    return file in SLOW or f"{file}::{test.originalname}" in SLOW


def quick_and_others(tests):
    """The first few cases of every test that is not slow, and all the rest."""
    quick, others, seen = [], [], Counter()
    for test in tests:
        function = test.path, test.originalname
        seen[function] += 1
        (others if is_slow(test) or seen[function] > QUICK_CASES else quick).append(test)
    return quick, others
