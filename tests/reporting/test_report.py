"""The report: its tables, and its page in a real browser."""

import datetime as dt
import math
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright
from polars.testing import assert_frame_equal

import polars_nmae as pn
from tests.support import counting_scan, sample

FRAME = (
    sample(3000)
    .with_row_index("row")
    .with_columns(
        day=dt.date(2024, 1, 1) + pl.duration(days=pl.col("row") % 200),
        p=pl.when(pl.col("g") == "b", pl.col("h") == 2).then(pl.col("p") + 9).otherwise("p"),
        q=pl.when(pl.col("row") >= 30).then("q"),
    )
)


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    program = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if program is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH")
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

    @contextmanager
    def show(report, width=1280, html=None):
        path = tmp_path_factory.mktemp("report") / "report.html"
        report.write_html(path) if html is None else path.write_text(html)
        page, trouble = browser.new_page(viewport={"width": width, "height": 800}), []
        page.on("console", lambda m: trouble.append(m.text) if m.type == "error" else None)
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("request", lambda r: None if r.url == path.as_uri() else trouble.append(r.url))
        page.goto(path.as_uri())
        root = page if html is None else page.frame_locator("iframe")
        expect(root.locator(".chart svg.marks")).to_have_count(len(report.charts))
        yield page
        page.close()
        assert trouble == []

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield show
        browser.close()


@pytest.fixture(scope="module")
def report():
    return pn.report(
        FRAME.lazy(), "y", ["q", "p"], by=["g", "h"], time="day", cluster="day", baseline="x"
    )


def test_it_only_presents_the_three_tables(report):
    preds, options = ["q", "p", "x"], {"cluster": "day"}
    assert report.best == "p"
    assert_frame_equal(
        report.scores,
        pn.evaluate(FRAME, "y", preds, by=["g", "h"], subtotals="cube", ci=0.95, **options),
    )
    assert_frame_equal(report.comparison, pn.compare(FRAME, "y", preds, baseline="p", **options))
    assert_frame_equal(
        report.baseline_comparison, pn.compare(FRAME, "y", preds, baseline="x", **options)
    )
    assert_frame_equal(
        report.worst, pn.worst_segments(FRAME, "y", "p", over=["g", "h", "day"], **options)
    )


def test_a_model_does_not_win_by_skipping_hard_rows():
    frame = pl.DataFrame({"y": 0, "honest": [1] * 50 + [9] * 50, "picky": [2] * 50 + [None] * 50})
    assert pn.report(frame, "y", ["picky", "honest"]).best == "honest"


def test_the_page_says_what_it_cannot_test_and_what_it_divides_by():
    close_rival = (pl.col("p") + (pl.col("row") % 2 - 0.5) / 100).alias("rival")
    page = pn.report(
        FRAME, "y", ["p", close_rival], pn.NMAE(normalizer=pl.col("x")), by="h", cluster="h"
    ).to_html()
    for text in [
        "Single values of h cannot be tested",
        "Here that is the mean of x.",
        "not significantly",
    ]:
        assert text in page


def test_the_heat_map_keeps_the_worst_values():
    frame = FRAME.with_columns(k=pl.col("row") % 100).with_columns(
        pl.col("p") + 50 * (pl.col("k") == 99)
    )
    chart = pn.report(frame, "y", "p", by=["k", "g"]).charts["mae by k (down) and g (across)"]
    assert chart.data["score"].max() > 50


def test_no_rows_is_an_error():
    with pytest.raises(ValueError, match="no rows"):
        pn.report(FRAME.clear(), "y", "p", by="g")


def test_a_tie_is_not_called_a_win():
    assert "p and twin tie" in pn.report(FRAME, "y", ["p", pl.col("p").alias("twin")]).to_html()


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page(show, report, width):
    with show(report, width) as page:
        answers = page.locator(".answers").inner_text()
        assert all(text in answers for text in ["p is best", "g = b and h = 2", "30 (1.0%)"])
        assert "take day as the time" in page.locator("header").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if width > 1000:
            models = page.locator("#models").bounding_box()
            assert models["y"] + models["height"] < 800
        assert len(report.charts) == 7
        for chart in page.locator(".chart").all():
            assert chart.locator(".role-mark path").count() >= 3
            assert chart.locator("svg").bounding_box()["width"] > 250


def test_sorting_and_search(show, report):
    with show(report) as page:
        cells = page.locator("#segments tbody tr:visible td:nth-child(4)")
        for descending in (True, False):
            page.locator("#segments th", has_text="mae").first.click()
            values = [float(cell.get_attribute("data-sort")) for cell in cells.all()]
            assert len(values) == 36
            assert values == sorted(values, reverse=descending)
        page.fill("#search", "B q")
        assert cells.count() == 4


def test_a_notebook_shows_it_in_a_frame(show, report):
    with show(
        report, html=f"<meta charset=utf-8><link rel=icon href=data:,>{report._repr_html_()}"
    ) as page:
        expect(page.frame_locator("iframe").locator("h1")).to_contain_text("How well y")


def test_users_text_stays_text(show):
    attack = "</script><script>window.hit=1</script><img src=x onerror='window.hit=1'>"
    values = [
        attack,
        "<!--<script>",
        'a"b\\',
        "constructor",
        "__proto__",
        "日本語 عربى",
        "{{ 7*7 }}",
        None,
    ]
    names = {
        "y": "y.[0]'",
        "p": attack,
        "q": "constructor",
        "g": 'k."1"\\',
        "h": "toString",
        "day": "a[b]",
    }
    frame = FRAME.with_columns(g=pl.Series(values).gather(FRAME["row"] % 8)).rename(names)
    frame = frame.with_columns(
        pl.col(attack) + 30 * (pl.col(names["g"]) == attack).fill_null(False) / 3
    )
    options = {"by": [names["g"], names["h"]], "time": names["day"], "title": attack}
    report = pn.report(frame, names["y"], [attack, "constructor"], {attack: "mae"}, **options)
    with show(report) as page:
        assert page.evaluate("window.hit") is None
        assert page.locator("img").count() == 0
        assert page.locator("h1").inner_text() == attack
        shown = set(page.locator("#segments tbody td:first-child").all_inner_texts())
        assert shown == {*values[:-1], "(missing)"}
        assert page.locator(".chart").first.locator(".mark-symbol.role-mark path").count() == 32
        page.locator(".chart").first.locator(".mark-symbol.role-mark path").last.hover(force=True)
        assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("frame", "text"),
    [
        (FRAME.head(1), "No segment is proven worse"),
        (FRAME.with_columns(p=None, q=None), "undefined"),
        (
            FRAME.with_columns(y=pl.when(pl.col("row") != 99).then("y").otherwise(math.nan)),
            "mae is nan",
        ),
        (FRAME.with_columns(q=math.inf), "the mae of q is ∞"),
        (
            FRAME.with_columns(p=pl.when(pl.col("row") > 0).then("p").otherwise(math.nan)),
            "Only q has a score",
        ),
        (FRAME.with_columns(p=pl.when(pl.col("h") > 0).then("p")), "no scored row for p: 3"),
        (FRAME, "On the 2,970 rows that they share"),
        (FRAME.with_columns(y=1, p=1, q=1), "p and q tie"),
        (FRAME.with_columns(day=None).cast({"day": pl.Date}), "is best"),
        (FRAME.with_columns(day=pl.col("day").cast(pl.Datetime("ns", "Asia/Tokyo"))), "Per week"),
        (FRAME.with_columns(day="row"), "Per 30 of day"),
    ],
)
def test_awkward_data(show, frame, text):
    with show(pn.report(frame, "y", ["p", "q"], by=["g", "h"], time="day")) as page:
        assert text in page.locator("body").inner_text()


def test_many_segments_keep_the_page_small_and_the_worst_in_it():
    frame = (
        sample(300_000)
        .with_row_index("id")
        .with_columns(pl.format("shop {}", pl.col("id") % 100_000))
    )
    frame = frame.with_columns(pl.col("p") + 500 * (pl.col("id") == "shop 77777"))
    page = pn.report(frame, "y", "p", by="id").to_html()
    assert len(page.encode()) < 3e6
    assert "1,500 segments are shown; 98,500 are left out" in page
    assert "<td>shop 77777</td>" in page


def test_a_missing_extra_says_how_to_install_it():
    code = "import sys; sys.modules['altair'] = None; import polars_nmae as pn; pn.report({}, 'y', 'p')"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[report]"' in result.stderr


@pytest.mark.parametrize("options", [{"sum_to": "day"}, {"average_over": "day"}])
def test_sums_averages_and_another_confidence(options):
    report = pn.report(FRAME, "y", "p", by="g", baseline=0, ci=0.8, **options)
    table = pn.evaluate(FRAME, "y", ["p", 0], by="g", subtotals="rollup", ci=0.8, **options)
    assert_frame_equal(report.scores, table)
    assert "80% intervals" in report.to_html()


def test_the_only_date_is_the_time_and_the_data_is_read_once():
    source, scans = counting_scan(FRAME)
    assert "take <b>day</b> as the time" in pn.report(source, "y", ["p", "q"], by="g").to_html()
    assert len(scans) == 1
