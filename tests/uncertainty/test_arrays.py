"""The statistical functions on plain arrays, against SciPy, closed forms and simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, linalg, signal, stats

from benchmarks.simulations import persistent
from polars_nmae.uncertainty import delta, variances
from polars_nmae.uncertainty.intervals import hall, within_bounds
from polars_nmae.uncertainty.layout import Layout, Partition
from polars_nmae.uncertainty.periods import Period, Timeline, over_time
from polars_nmae.uncertainty.significance import holm, t_test
from tests.support import close


def centred_series(r, runs, length):
    series = persistent(np.random.default_rng(0), r, runs, length)
    return series - series.mean(axis=1, keepdims=True)


@pytest.mark.parametrize(("r", "tolerance"), [(0, 0.03), (0.5, 0.03), (0.8, 0.08)])
def test_the_long_run_variance_averages_to_that_of_the_sum(r, tolerance):
    truth = linalg.toeplitz(r ** np.arange(300)).sum()
    variance, _, share = variances.long_run(centred_series(r, 4000, 300))
    assert variance.mean() == pytest.approx(truth, rel=tolerance)
    assert np.median(share) == pytest.approx(300 / truth, rel=0.05)


def test_the_long_run_variance_varies_as_its_degrees_of_freedom_say():
    variance, degrees, _ = variances.long_run(centred_series(0, 8000, 300))
    assert 2 * variance.mean() ** 2 / variance.var() == pytest.approx(degrees, rel=0.05)
    lengths = (8, 27, 125, 350)
    assert [variances.long_run(centred_series(0, 1, n))[1] for n in lengths] == [2, 3, 8, 17]


def test_the_long_run_variance_is_a_prewhitened_cosine_transform():
    series = centred_series(0.7, 1, 90)
    [variance], waves, _ = variances.long_run(series)
    [r] = variances.autocorrelation(series)[1]
    power = 90 * fft.dct(series[0], norm="ortho")[1 : waves + 1] ** 2
    spectrum = abs(signal.freqz(1, [1, -r], np.pi * np.arange(waves + 1) / 90)[1]) ** 2
    assert variance == close(np.mean(power * spectrum[0] / spectrum[1:]))


@pytest.mark.parametrize("r", [0.3, 0.5])
def test_the_autocorrelation_of_short_series_is_unbiased(r):
    observed, unbiased = variances.autocorrelation(centred_series(r, 20_000, 40))
    assert observed.mean() < r - 0.04
    assert unbiased.mean() == pytest.approx(r, abs=0.025)


@given(st.lists(st.integers(1, 500), min_size=1, max_size=4), st.integers(0, 99))
def test_each_model_and_segment_has_the_spread_that_it_has_alone(lengths, seed):
    rng, cells = np.random.default_rng(seed), Partition(np.array(lengths))
    weight = rng.uniform(1, 2, (3, sum(lengths))) * (
        rng.random((3, sum(lengths))) < [[1], [0.7], [0]]
    )
    with np.errstate(all="ignore"):
        influence = variances.centred(rng.normal(size=weight.shape) * weight, weight, cells)
        together = variances.spread(Layout(cells, times=cells), influence, weight, weight)
        for model, segment in np.ndindex(2, len(lengths)):
            own = np.flatnonzero(
                cells.repeat(np.arange(len(lengths)) == segment) & (weight[model] > 0)
            )
            times, w = Partition(np.array([len(own)])), weight[model, own]
            alone = variances.spread(Layout(times, times=times), influence[model, own], w, w)
            np.testing.assert_allclose([v[model, segment] for v in together], np.ravel(alone))


def test_sums_of_products_give_the_variance_and_skewness_of_the_rows():
    x, w = np.random.default_rng(0).exponential(size=(2, 200))
    slopes = [np.array([2.0]), np.array([-3.0])]
    second = [np.array([total]) for total in (x @ x, x @ w, w @ w)]
    assert delta.squared_influences(slopes, second).item() == close(((2 * x - 3 * w) ** 2).sum())
    second, third = ([np.array([(x ** (n - k)).sum()]) for k in range(n + 1)] for n in (2, 3))
    assert delta.skewness(x.mean(), second, third).item() == close(stats.skew(x) / np.sqrt(200))


def test_halls_interval_inverts_his_transformation():
    skew, critical = np.array([0.2]), np.array([2.0])
    ends = hall(np.array([5.0]), np.array([1.0]), critical, skew)
    t = 5 - np.ravel(ends)
    assert list(t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6) == close([2, -2])


def test_rounding_does_not_take_a_score_off_its_bound():
    scores, nothing = np.array([1.0, 1 - 2e-16]), np.array([1e-9, 1e-9])
    with np.errstate(all="ignore"):
        low, _ = within_bounds(scores, nothing, (-1, 1), np.array([0.1, 0.1]))
    assert list(low) == close([0.8, 0.8])


@given(st.lists(st.sampled_from([0.001, 0.01, 0.02, 0.3, 0.9, np.nan]), max_size=8))
def test_holm_is_the_step_down_procedure(p_values):
    tests = sorted(p for p in p_values if p == p)
    steps = [(p, min(1, p * (len(tests) - at))) for at, p in enumerate(tests)]
    expected = [max((s for q, s in steps if q <= p), default=np.nan) for p in p_values]
    np.testing.assert_allclose(holm(np.array(p_values)), expected)


def p_over_time(values, rows, is_positive):
    """For two periods of independent times, each with one value and so many `rows` a time."""
    scores, spreads, lines = [], [], []
    for x, count in zip(values, rows, strict=True):
        ones, numbers = np.ones((1, len(x))), (stats.sem(x) ** 2, len(x) - 1, len(x), 0)
        scores.append(np.full((1, 1), x.mean()))
        spreads.append(variances.Spread(*np.array(numbers)[:, None, None]))
        lines.append(Timeline(x * ones, ones, count * ones, Partition(np.array([len(x)])), False))
    periods = Period.pair(scores, is_positive=is_positive)
    found = over_time(periods, spreads, lines, is_positive=is_positive)
    return t_test(scores[1] - scores[0], np.sqrt(found.variance), found.degrees).p_value.item()


OLD, NEW = np.random.default_rng(0).gamma(9, 1, 40), np.random.default_rng(1).gamma(4, 3, 21)


@pytest.mark.parametrize("times", [(40, 21), (25, 13)])
def test_two_long_periods_get_welchs_test_on_the_log_scale_if_they_are_positive(times):
    both = OLD[: times[0]], NEW[: times[1]]
    welch = stats.ttest_ind(*both, equal_var=False)
    assert p_over_time(both, (1, 1), False) == pytest.approx(welch.pvalue)
    logs = [(np.log(x.mean()), x.std(ddof=1) / x.mean(), len(x)) for x in both]
    welch = stats.ttest_ind_from_stats(*logs[0], *logs[1], equal_var=False)
    assert p_over_time(both, (1, 1), True) == pytest.approx(welch.pvalue)


@pytest.mark.parametrize(("times", "rows", "draws"), [(13, 10, 13), (5, 4, 2), (5, 100, 5)])
def test_a_short_period_counts_by_its_times_or_its_rows_whichever_are_fewer(times, rows, draws):
    for score in (12.0, 7.0):
        short = score + np.linspace(-5, 5, times)
        # A rise is tested on the log scale, and a fall as it is.
        gap = np.log(score / OLD.mean()) * OLD.mean() if score > OLD.mean() else score - OLD.mean()
        t = gap / (OLD.std(ddof=1) * np.sqrt(1 / 40 + 1 / draws))
        expected = 2 * stats.t.sf(abs(t), 39)
        assert p_over_time((OLD, short), (10, rows), True) == pytest.approx(expected)
