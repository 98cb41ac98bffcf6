"""A metric defined outside the package works wherever a built-in one does."""

import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_nmae as pn
from tests.support import ROOT, close, sample

FRAME = sample(200).with_columns(p=pl.when(pl.col("x") > 8).then("p"))


class StockCost(pn.LossMetric):
    """What errors cost, when a unit short costs `short` times as much as a unit over."""

    bounds = (0, math.inf)
    short: float = 3.0

    def loss(self, rows):
        cost = pl.max_horizontal(rows.error, -self.short * rows.error)
        return f"stock_cost_{self.short}", cost


def test_it_equals_the_built_in_that_it_restates(tmp_path):
    metrics = {"own": StockCost(), "builtin": pn.Pinball(quantile=0.75)}
    value = FRAME.select(pn.actual("y").score(StockCost(), "p", weight="w"))["p_stock_cost"].item()
    assert value == close(
        4 * FRAME.select(pn.actual("y").pinball("p", quantile=0.75, weight="w")).item()
    )

    options = {"by": "g", "subtotals": "rollup", "ci": 0.95, "cluster": "h"}
    table = pn.evaluate(FRAME, "y", "p", metrics, **options)
    for end in ("", "_low", "_high"):
        assert table[f"own{end}"].to_list() == close((4 * table[f"builtin{end}"]).to_list(), 1e-7)
    own, builtin = (pn.compare(FRAME, "y", "p", baseline="q", metric=m) for m in metrics.values())
    assert own["statistic"].item() == close(builtin["statistic"].item())

    pn.summarize(FRAME, "y", "p", metrics, by=["g", "h"]).write_parquet(tmp_path / "s.parquet")
    assert_frame_equal(pn.read_summary(tmp_path, metrics=[StockCost]).evaluate(**options), table)
    with pytest.raises(ValueError, match="unknown metric 'stock_cost'; pass its class in metrics="):
        pn.read_summary(tmp_path)


def test_the_rules_hold_without_its_help():
    def score(pred):
        frame = pl.DataFrame({"y": [1.0, 2.0], "p": pred}, schema_overrides={"p": pl.Float64})
        return frame.select(pn.actual("y").score(StockCost(), "p")).item()

    assert score([None, None]) is None
    assert math.isnan(score([1.0, math.nan]))


def test_a_name_that_means_two_things_is_refused():
    class Careless(pn.Metric):
        power: int

        def formula(self, rows):
            return rows.mean("powered", rows.error.pow(self.power))

    with pytest.raises(ValueError, match="two different statistics are named 'sum_powered'"):
        pn.evaluate(FRAME, "y", "p", [Careless(power=2), Careless(power=3)])


def test_a_namesake_of_a_built_in_is_not_mistaken_for_it(tmp_path):
    class MAE(StockCost):
        pass

    pn.summarize(FRAME, "y", "p", MAE()).write_parquet(tmp_path / "s.parquet")
    with pytest.raises(ValueError, match="pass its class"):
        pn.read_summary(tmp_path)


def test_metrics_are_frozen_values():
    assert {pn.NMAE(normalizer=pl.col("x")), pn.NMAE(normalizer=pl.col("x")), pn.NMAE()} == {
        pn.NMAE(normalizer="mean"),
        pn.NMAE(normalizer=pl.col("x")),
    }
    assert pn.MASE(scale="a") != pn.MASE(scale="b")
    with pytest.raises(AttributeError):
        StockCost().short = 1


def test_a_row_without_a_loss_is_not_a_perfect_row():
    class Relative(pn.LossMetric):
        def loss(self, rows):
            return "relative", rows.divide(rows.error.abs(), rows.actual)

    assert math.isnan(
        pn.evaluate({"y": [0, 10], "p": [5, 15]}, "y", "p", Relative())["relative"][0]
    )


def test_a_loss_may_be_negative():
    class Signed(pn.LossMetric):
        def loss(self, rows):
            return "signed", rows.error

    class Misdeclared(Signed):
        bounds = (0, math.inf)

    frame = FRAME.with_columns(pl.col("p") - 5)
    row = pn.evaluate(frame, "y", "p", [Signed(), "bias", Misdeclared()], ci=0.95).row(
        0, named=True
    )
    assert (row["signed_low"], row["signed_high"]) == close((row["bias_low"], row["bias_high"]))
    assert row["misdeclared_low"] is None
    with pytest.raises(ValueError, match="negative losses"):
        pn.worst_segments(frame, "y", "p", over="g", metric=Signed())


def test_a_further_input_is_not_summed_unless_declared_to_add_up():
    class Priced(pn.LossMetric):
        price: str = pn.column()

        def loss(self, rows):
            return "priced", rows.error.abs() * rows["price"]

    with pytest.raises(ValueError, match=r"\(price\) do not add up"):
        pn.evaluate(FRAME, "y", "p", Priced("x"), sum_to="g")


class Overshoot(pn.MAE):
    def loss(self, rows):
        return "overshoot", pl.max_horizontal(rows.error, 0)


def test_a_subclass_of_a_built_in_does_not_hide_nan():
    frame = pl.DataFrame({"y": [1.0, 2.0], "p": [3.0, math.nan]})
    assert math.isnan(frame.select(pn.actual("y").score(Overshoot(), "p")).item())
    assert math.isnan(pn.evaluate(frame, "y", "p", Overshoot())["overshoot"].item())


def test_a_summary_stored_without_a_count_of_nan_still_opens():
    """Release 0.1 stored none for such a subclass. The file must never be written again."""
    path = ROOT / "tests" / "fixtures" / "summary_v1_subclass.parquet"
    assert pn.read_summary(path, metrics=[Overshoot]).evaluate()["overshoot"].item() == 1


def test_a_constant_counts_once_for_each_row():
    class ByHand(pn.MAE):
        def finish(self, total_loss, rows):
            return 2 * total_loss / (rows.sum("one", pl.lit(1)) + rows.count("all", pl.lit(True)))

    frame = sample(90)
    for table in (
        lambda metric: pn.evaluate(frame, "y", "p", {"s": metric}, by="g", ci=0.9),
        lambda metric: pn.rank(frame, "y", ["p", "q", "lo"], metric=metric, cluster="h"),
    ):
        assert_frame_equal(table(ByHand()), table(pn.MAE()))


def test_a_loss_may_call_a_python_function():
    class WithNumPy(pn.MAE):
        def loss(self, rows):
            return "fabs", np.fabs(rows.error)

    frame = sample(90)
    for table in (
        lambda metric: pn.evaluate(frame, "y", ["p", "q"], {"s": metric}, ci=0.9),
        lambda metric: pn.compare(frame, "y", "p", baseline="q", metric=metric),
    ):
        assert_frame_equal(table(WithNumPy()), table(pn.MAE()))
