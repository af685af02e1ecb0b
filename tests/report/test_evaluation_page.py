"""The evaluation report in a real browser, with names and values that try to be markup."""

import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import counterfoil as cf

NAME = '<img src=x onerror="document.title=1"> [bold]{{ 7*7 }}'
VALUE = "</text></svg><script>document.title=2</script>"
LONG = "a_very_long_column_name_" * 5
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def report():
    def draw(seed):
        rng = np.random.default_rng(seed)
        numbers = {name: rng.normal(size=300) for name in (LONG, "\x1b[2J")}
        return pl.DataFrame({NAME: rng.choice([VALUE, "<b>", "plain"], 300), **numbers})

    return cf.evaluate(draw(0), {"<i>fresh": draw(1), "copy": draw(0)}, holdout=draw(2))


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.mark.parametrize("width", [1280, 360], ids=["laptop", "phone"])
def test_the_page(report, browser, tmp_path, width):
    path, requests, problems = tmp_path / "report.html", [], []
    report.to_html(path)
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.goto(path.as_uri())

    assert (requests, problems) == ([path.as_uri()], [])
    assert page.locator("script, img, b").count() == 0
    assert page.get_by_role("rowheader", name=NAME).count() == 2
    assert page.locator("#samples").get_by_text(VALUE).count() > 0
    assert page.locator("#charts svg").first.bounding_box()["width"] > 280
    assert page.locator("#charts svg text", has_text="<b>").count() == 1

    verdicts = page.locator("#verdict h3 .badge")
    assert verdicts.all_inner_texts() == ["pass", "not measured", "pass", "pass", "not measured", "fail"]
    assert verdicts.first.bounding_box()["y"] < 400
    page.get_by_text("Checks and thresholds").first.click()
    assert page.locator("details[open] li").first.is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.querySelectorAll('.scores')].every(t => t.offsetWidth <= innerWidth)")


def test_the_terminal_shows_names_as_they_are(report, capsys):
    report.show()
    shown = capsys.readouterr().out
    assert "<i>fresh" in shown
    assert "[bold]" in shown
    assert "\x1b" not in shown
