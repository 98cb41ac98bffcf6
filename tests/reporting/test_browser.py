"""The page in a real browser."""

import io
import math
import os
import shutil
from contextlib import contextmanager

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright
from polars.testing import assert_frame_equal
from pypdf import PdfReader

import polars_nmae as pn
from polars_nmae.plot.labels import number
from tests.reporting.data import FRAME
from tests.support import SHARED, needs_shared, sample

ROW = pl.col("row")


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
    def show(report, width=1280, html=None, **options):
        path = tmp_path_factory.mktemp("report") / "report.html"
        report.write_html(path) if html is None else path.write_text(html)
        page, trouble = browser.new_page(viewport={"width": width, "height": 800}, **options), []
        page.on("console", lambda m: trouble.append(m.text) if m.type == "error" else None)
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("request", lambda r: None if r.url == path.as_uri() else trouble.append(r.url))
        page.goto(path.as_uri())
        root = page if html is None else page.frame_locator("iframe")
        expect(root.locator(".chart svg.marks")).to_have_count(len(report.charts))
        if root.locator("#matches").count():
            expect(root.locator("#matches")).to_contain_text("Rows 1 to")
        yield page
        page.close()
        assert trouble == []

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield show
        browser.close()


@pytest.fixture(scope="module")
def report():
    return pn.report(FRAME.lazy(), "y", ["q", "p"], by=["g", "h"], time="day", baseline="x")


def rows_of(page):
    script = (
        "rows => rows.map(r => [...r.cells].slice(1).map(c => c.firstChild?.textContent ?? ''))"
    )
    return page.locator("#segments tbody tr").evaluate_all(script)


def saved(page):
    with page.expect_download() as download:
        page.locator("#save").press("Enter")
    return pl.read_csv(download.value.path(), infer_schema_length=None)


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page(show, report, width):
    with show(report, width) as page:
        answers = page.locator("#answers").inner_text()
        assert all(text in answers for text in ["p is best", "g = b and h = 2", "30 (1.0%)"])
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if width > 1000:
            models = page.locator("#models").bounding_box()
            assert models["y"] + models["height"] < 800
        assert len(report.charts) == 11
        for chart in page.locator(".chart").all():
            assert chart.locator(".role-mark path").count() >= 3
            assert chart.locator(".role-axis-title").count() >= 2
            assert chart.locator("svg").bounding_box()["width"] > 250


def test_on_a_phone_the_keys_stay_beside_the_scores(show, report):
    with show(report, 390) as page:
        row = page.locator("#segments tbody tr").first
        key, score = row.locator("th:visible"), row.locator("td").first.bounding_box()
        assert key.inner_text().split("\n") == ["b · h 2", "p"]
        assert score["x"] + score["width"] < 390
        row.locator("td").last.scroll_into_view_if_needed()
        assert 0 < key.bounding_box()["x"] < 30
        assert row.locator("td").last.bounding_box()["x"] < 390


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.slow
def test_all_text_stands_out_from_the_page(show, report, scheme):
    colours = """() => [getComputedStyle(document.body).backgroundColor, ...new Set(
        [...document.querySelectorAll("svg text, p, th, td, small, a, input, label, dd")].map(
            e => getComputedStyle(e)[e.tagName == "text" ? "fill" : "color"]))]"""

    def luminance(colour):
        parts = (int(part) / 255 for part in colour[4:-1].split(","))
        return sum(w * p**2.2 for w, p in zip((0.2126, 0.7152, 0.0722), parts, strict=True)) + 0.05

    with show(report, color_scheme=scheme) as page:
        ground, *inks = map(luminance, page.evaluate(colours))
    assert (ground < 0.1) == (scheme == "dark")
    assert min(max(ink / ground, ground / ink) for ink in inks) > 4.5


def test_the_keyboard_alone_searches_sorts_and_turns_pages(show, report):
    def tab_to(text):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == text:
                return page.keyboard.press("Enter")
        pytest.fail(f"{text} is out of reach")

    with show(report) as page:
        tab_to("Find a segment")
        page.keyboard.type("B q")
        assert rows_of(page)[0][:3] == ["b", "(all)", "q"]
        assert len(rows_of(page)) == 5
        for _ in "B q":
            page.keyboard.press("Backspace")
        tab_to("Next")
        expect(page.locator("#matches")).to_have_text("Rows 33 to 60 of 60")
        tab_to("mae")
        scores = [number(value) for value in report.scores["mae"].sort(descending=True)]
        assert [row[3] for row in rows_of(page)] == scores[:32]
        page.keyboard.press("Enter")
        assert [row[3] for row in rows_of(page)] == scores[::-1][:32]


def test_filters_and_the_saved_file(show, report):
    with show(report) as page:
        table, order = saved(page), ["grouping", "g", "h", "pred"]
        assert_frame_equal(
            table.sort(order), report.scores.select(table.columns).sort(order), rel_tol=5e-4
        )
        assert {"mae_low", "mae_high", "bias", "n_missing"} < set(table.columns)
        page.locator(".filter").last.fill("2")
        page.select_option("#model", label="q")
        assert saved(page).select("h", "pred").rows() == [(2, "q")] * 4
        page.select_option("#level", label="h")
        assert [row[:3] for row in rows_of(page)] == [["(all)", "2", "q"]]


def test_the_table_spells_numbers_as_the_rest_of_the_page_does(show):
    sizes = [0, 0.00123456, 0.5, 9.99996, 999.96, 12345.6, 999_999.7, 1.23456e7, 5.5e13, math.inf]
    values = [*sizes, *(-size for size in sizes[1:]), math.nan, None]
    frame = pl.DataFrame(
        {"k": range(len(values)), "y": 0, "p": values}, {"k": int, "y": int, "p": float}
    )
    with show(pn.report(frame, "y", "p", ["mae", "bias"], by="k")) as page:
        shown = {row[0]: row[3] for row in rows_of(page)}
    assert [shown[str(at)] for at in range(len(values))] == [*map(number, values)]


def test_search_puts_the_exact_match_first_and_ignores_commas_and_accents(show):
    cities = ["São Paulo Norte", "São Paulo", "SFO"]
    frame = sample(3000).with_row_index("row")
    frame = frame.with_columns(
        id=pl.format("H{}", ROW % 400), city=pl.Series(cities).gather(frame["row"] % 3)
    )
    with show(pn.report(frame, "y", "p", by=["id", "city", "h"])) as page:
        for query, first in {
            "H1": ["H1", "(all)", "(all)"],
            "h12, sfo": ["H12", "SFO", "(all)"],
            "sao paulo": ["(all)", "São Paulo", "(all)"],
            "total": ["(all)", "(all)", "(all)"],
            "id = H12 and city = SFO": ["H12", "SFO", "(all)"],
            "h = 2": ["(all)", "(all)", "2"],
        }.items():
            page.fill("#search", query)
            assert rows_of(page)[0][:3] == first
        page.fill("#search", "lisbon")
        expect(page.locator("#matches")).to_have_text("No segment matches")


@needs_shared
def test_a_small_segment_of_the_flights_is_found(show):
    flights = SHARED / "data/flights.parquet"
    with show(
        pn.report(flights, "arr_delay", pl.col("dep_delay") - 5, by=["carrier", "dest", "month"])
    ) as page:
        page.fill("#search", "DL ATL 12")
        assert rows_of(page)[0][:5] == ["DL", "ATL", "12", "dep_delay", "11.21"]


@pytest.mark.slow
def test_100_000_segments_are_all_there(show):
    frame = (
        sample(300_000)
        .with_row_index("id")
        .with_columns(pl.format("shop {}", pl.col("id") % 100_000))
    )
    report = pn.report(frame, "y", ["p", "q", "x", "w"], by="id")
    assert len(report.to_html().encode()) < 10e6
    shop = frame.filter(id="shop 77777")
    with show(report) as page:
        expect(page.locator("#matches")).to_have_text("Rows 1 to 32 of 400,004")
        page.fill("#search", "shop 77777")
        assert rows_of(page)[0][:3] == [
            "shop 77777",
            "p",
            number((shop["p"] - shop["y"]).abs().mean()),
        ]


def test_past_the_limit_a_search_says_that_segments_were_left_out(show, monkeypatch):
    monkeypatch.setattr("polars_nmae.reporting.packing.MOST_ROWS", 10)
    with show(pn.report(FRAME, "y", ["p", "q"], by=["g", "h"])) as page:
        assert rows_of(page)[0][:3] == ["b", "2", "p"]
        page.fill("#search", "z")
        expect(page.locator("#matches")).to_contain_text("among the segments that the page holds")
        expect(page.locator("#left-out")).to_contain_text("The 15 that stand out least")
        expect(page.locator("#left-out")).to_contain_text("Report.scores has them all")


@pytest.mark.slow
def test_print_has_every_column_and_point_on_a_few_pages(show):
    metrics = [
        "mae",
        "nmae",
        "rmse",
        "bias",
        "wape",
        "smape",
        "mse",
        "r2",
        "max_error",
        "total_error",
    ]
    # Long keys make the table of segments run over a page.
    frame = FRAME.with_columns(
        pl.format("{} of the northern sales region, " + "which has a long name, " * 5, "g")
    )
    report = pn.report(frame, "y", ["p", "q"], metrics, by=["g", "h", "row"], baseline="x")
    with show(report) as page:
        pdfs = [PdfReader(io.BytesIO(page.pdf(format=paper))) for paper in ("A4", "Letter")]
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 703, "height": 800})  # A4 within its margins
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        edge = "es => Math.max(...es.map(e => e.getBoundingClientRect().right))"
        assert page.locator("td, th, .role-mark path").evaluate_all(edge) <= 703
    for pdf in pdfs:
        pages = [" ".join(sheet.extract_text().split()) for sheet in pdf.pages]
        assert len(pages) <= 8
        for score in report.scores.filter(grouping="total").select(metrics).to_numpy().ravel():
            assert number(score) in pages[0]
        headings = "ghrowmodel" + "".join(metrics)
        assert sum(headings in text.replace(" ", "") for text in pages) >= 2
        assert any("rows, for p and q" in text for text in pages)


@pytest.mark.parametrize("width", [1280, 390])
@pytest.mark.slow
def test_long_names_stay_apart_and_a_heat_map_labels_them_all(show, width):
    models = [
        f"gradient_boosting_with_{n}_trees_and_weather_features" for n in (100, 200, 300, 400)
    ]
    shops = [f"Department {letter}" for letter in "ABCDEFGHIJKL"]
    frame = FRAME.with_columns(
        *((pl.col("p") + at).alias(name) for at, name in enumerate(models)),
        site=pl.format("North-western region, distribution centre {}, cold storage hall", "h"),
        shop=pl.Series(shops).gather(FRAME["row"] % 12),
    )
    report = pn.report(frame, "y", models, by=["site", "shop"], cluster=[])

    def labels(heading, role):
        texts = page.locator("figure", has=page.get_by_text(heading, exact=True)).locator(
            f"{role} text"
        )
        return texts.evaluate_all(
            "es => es.filter(e => e.getAttribute('opacity') != 0).map(e => e.textContent)"
        )

    with show(report, width) as page:
        assert [label.split("_")[1] for label in labels("mae by site", ".role-legend-label")] == [
            "100",
            "200",
            "300",
            "400",
        ]
        assert (
            len(
                {
                    label.partition(" (")[0]
                    for label in labels("mae by site", ".role-axis-label")
                    if "…" in label
                }
            )
            == 4
        )
        assert set(shops) < set(labels("mae by site (down) and shop (across)", ".role-axis-label"))


def test_years_take_no_comma_and_a_gap_breaks_the_line(show):
    frame = FRAME.with_columns(year=2012 + ROW % 10).filter(~pl.col("year").is_in([2015, 2016]))
    with show(pn.report(frame, "y", "p", time="year")) as page:
        chart = page.locator(".chart").first
        assert "2018" in chart.locator(".role-axis-label text").all_text_contents()
        assert chart.locator(".mark-line.role-mark path").count() == 2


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
        "={{ 7*7 }}",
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
        page.select_option("#level", index=2)
        assert {row[0] for row in rows_of(page)} == {*values[:-1], "(missing)"}
        assert "'={{ 7*7 }}" in saved(page).to_series()
        assert page.locator(".chart").first.locator(".mark-symbol.role-mark path").count() == 16
        page.locator(".chart").first.locator(".mark-symbol.role-mark path").last.hover(force=True)
        assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("frame", "text"),
    [
        (FRAME.head(1), "No segment is proven worse"),
        (FRAME.with_columns(p=None, q=None), "undefined"),
        (FRAME.with_columns(y=pl.when(ROW != 99).then("y").otherwise(math.nan)), "1 with NaN"),
        (FRAME.with_columns(q=math.inf), "3,000 with ∞"),
        (FRAME.with_columns(y=1, p=1, q=1), "p and q tie"),
        (FRAME.with_columns(day=None).cast({"day": pl.Date}), "The data cannot tell"),
        (FRAME.with_columns(day=pl.col("day").cast(pl.Datetime("ns", "Asia/Tokyo"))), "Per week"),
        (FRAME.with_columns(day="row"), "Per bin of 30"),
        (FRAME.with_columns(day=pl.duration(hours=ROW % 50), h=None), "day (days)"),
    ],
)
@pytest.mark.slow
def test_awkward_data(show, frame, text):
    with show(pn.report(frame, "y", ["p", "q"], by=["g", "h"], time="day")) as page:
        assert text in page.locator("body").inner_text()
