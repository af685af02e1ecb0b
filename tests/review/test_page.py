"""The review page in a real browser, and its server's guards."""

import shutil
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

import counterfoil as cf

NAME = '<img src=x onerror="document.title=1">'
VALUE = "</dd><script>document.title=2</script>"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*FLAGS, "--disable-sync"])


@pytest.fixture
def tab(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 720})
    context.set_default_timeout(30_000)
    expect.set_options(timeout=30_000)

    def tab(link):
        page = context.new_page()
        page.requests, page.problems = [], []
        page.on("request", lambda request: page.requests.append(request.url))
        page.on("console", lambda message: page.problems.append(message.text))
        page.on("pageerror", lambda error: page.problems.append(str(error)))
        page.goto(link)
        return settled(page)

    yield tab
    context.close()


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settled(page)


def said(review):
    return [sample.mark and (sample.mark.authentic, [*map(tuple, sample.mark.wrong)]) for sample in review.samples]


def test_rows_are_marked_by_keyboard_and_stay_text(tab, tmp_path):
    rng = np.random.default_rng(0)
    data = pl.DataFrame({NAME: [VALUE] * 100, "price": rng.gamma(2, 20, 100).round(2)})
    review = cf.Review(cf.fit(data, seed=0), tmp_path / "r.review", num_samples=3, seed=0)
    with review.serving() as link:
        page = tab(link)
        assert page.locator("dt").all_inner_texts() == [NAME, "price"]
        assert page.locator("dd").all_inner_texts() == [VALUE, f"{review.samples[0].rows['price'][0]:.2f}"]
        press(page, "a", "ArrowDown", "ArrowRight", "r")
        assert said(review) == [(True, []), (False, [("price", None)]), None]
        press(page, "u")
        assert (said(review)[1], page.inner_text("#place")) == (None, "Row 2")
        press(page, "ArrowRight", "Space", "ArrowRight", "Space", "Shift+R")
        assert said(review)[1] == (False, [(NAME, None), ("price", None)])

        page.reload()
        assert settled(page).inner_text("#place") == "Row 3"
        press(page, "p")
        assert (page.inner_text("#verdict"), page.locator(".wrong").count()) == ("not authentic", 2)
        press(page, "n", "r")
        assert page.locator("#rounds td").all_inner_texts()[:3] == ["1", "3", "33%"]
        press(page, "a", "m")
        assert (page.inner_text("#place"), len(review.samples)) == ("Row 4", 103)

        assert page.problems == []
        assert all(url.startswith(link) for url in page.requests)
        assert (page.title(), page.locator("img, body script").count()) == ("Counterfoil review", 0)
    press(page, "a")
    assert "not saved" in page.inner_text("#problem")
    assert page.inner_text("#place") == "Row 4"


def test_a_statement_is_shown_whole_and_pointed_into(tab, ledger_model, tmp_path):
    review = cf.Review(ledger_model, tmp_path / "r.review", num_samples=3, seed=0)
    with review.serving() as link:
        page = tab(link)
        assert page.locator("#statement tbody tr").count() == len(review.samples[0].rows)
        press(page, "ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight", "r")
        page.locator("#statement tbody th").nth(2).click()
        page.locator("#statement thead th", has_text="balance").click()
        page.click("#reject")
        settled(page)
        assert said(review) == [(False, [("amount", 2)]), (False, [("balance", None), (None, 3)]), None]

        page.set_viewport_size({"width": 360, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        expect(page.locator("#accept")).to_be_in_viewport(ratio=1)
        assert page.problems == []


def test_two_tabs_do_not_overwrite_each_other_unseen(tab, table_model, tmp_path):
    review = cf.Review(table_model, tmp_path / "r.review", num_samples=4, seed=0)
    with review.serving() as link:
        one, two = tab(link), tab(link)
        press(one, "a")
        press(two, "r")
        assert "somewhere else" in two.inner_text("#problem")
        assert (two.inner_text("#verdict"), said(review)[0]) == ("authentic", (True, []))
        press(two, "n", "r")
        press(one, "u")
        assert said(review) == [None, (False, []), None, None]


def test_the_server_answers_only_its_own_page(table_model, tmp_path):
    review = cf.Review(table_model, tmp_path / "r.review", num_samples=2, seed=0)
    with review.serving() as link:
        _, address, token, _, _ = urlsplit(link)

        def ask(path, body=None, **headers):
            connection = HTTPConnection(address)
            connection.request("POST" if body else "GET", path, body, headers)
            response = connection.getresponse()
            connection.close()
            return response

        own, mark, yes = {"Origin": f"http://{address}"}, f"{token}samples/1", '{"authentic": true}'
        assert address.startswith("127.0.0.1:")
        assert "default-src 'none'" in ask(token).headers["Content-Security-Policy"]
        refused = [
            ask("/"),
            ask("/state"),
            ask(f"{token[:-2]}/state"),
            ask(f"{token}state", Host="other.invalid"),
            ask(f"{token}state", Origin="http://other.invalid"),
            ask(mark, yes),
            ask(mark, yes, Origin="null"),
        ]
        assert [response.status for response in refused] == [403] * len(refused)
        for body in ("junk", '{"authentic": "no"}', '{"authentic": false, "wrong": [["nothing", null]]}'):
            assert ask(mark, body, **own).status == 400
        assert ask(f"{token}server.py").status == 404
        assert said(review) == [None, None]
        assert (ask(mark, yes, **own).status, said(review)[0]) == (200, (True, []))
        with pytest.raises(cf.CounterfoilError, match="not free"):
            review.serve(int(address.split(":")[1]))
