"""Well-known programs that need scans, ragged axes and scatters give NumPy's or SciPy's results."""

import pytest

import loopscope as ls
from program_cases import CASES


@pytest.mark.parametrize("make", CASES)
def test_as_written(make):
    case = make()
    case.check(ls.Schedule(case.tensor))
