"""The quick tests are chosen by a list that is up to date, and they reach every folder."""

import re
from types import SimpleNamespace

from selection import SLOW, TESTS, quick_and_others

DEFINED = [
    SimpleNamespace(path=path, originalname=name)
    for path in TESTS.glob("*/test_*.py")
    for name in re.findall(r"^def (test_\w+)", path.read_text(encoding="utf-8"), re.M)
]


def test_every_slow_test_that_is_listed_exists():
    files = [(each.path.relative_to(TESTS).as_posix(), each.originalname) for each in DEFINED]
    assert SLOW - {file for file, _ in files} - {f"{file}::{name}" for file, name in files} == set()


def test_every_folder_has_quick_tests():
    quick, others = quick_and_others(DEFINED)
    assert others and {each.path.parent for each in quick} == {each.path.parent for each in DEFINED}


def test_a_new_test_is_quick_in_its_first_cases():
    cases = [SimpleNamespace(path=TESTS / "ir" / "test_new.py", originalname="test_new", seed=n) for n in range(5)]
    assert quick_and_others(cases) == (cases[:2], cases[2:])
