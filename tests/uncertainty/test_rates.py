"""The measured rates, with a fifth of the runs and room for that."""

import math

import numpy as np
import pytest

from benchmarks.rates import CASES, DATA, NEED_DATA


@pytest.mark.parametrize("name", [name for name in CASES if "among 50" not in name])
@pytest.mark.slow
def test_rate(name):
    case, runs, least, most = CASES[name]
    if case in NEED_DATA and not DATA.is_dir():
        pytest.skip("the outside test data in ../shared is absent")
    runs //= 5
    rate = case(np.random.default_rng(1), runs)
    low, high = (2 * math.sqrt(limit * (1 - limit) / runs) for limit in (least, most))
    assert least - low <= rate <= most + high
