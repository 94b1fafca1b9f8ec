"""The report, driven in headless Chromium."""

import base64
import csv
import io
import os
import shutil
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from ppl_hdp.report.blocks import Entry, EntryList
from ppl_hdp.report.page import Page, Section, Table
from tests.report import awkward

webdriver = pytest.importorskip("selenium.webdriver")

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
DRIVER = shutil.which("chromedriver")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)

pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver on PATH")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [
        *FLAGS.split(),
        f"--user-data-dir={tmp_path_factory.mktemp('profile')}",
        *["--no-sandbox"] * as_root,
    ]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
        yield driver


@pytest.fixture(scope="module")
def themes():
    return awkward.result().themes(12)


@pytest.fixture(scope="module")
def report(themes, tmp_path_factory):
    return themes.report(tmp_path_factory.mktemp("report") / "report.html")


@pytest.fixture
def page(browser, report):
    return load_page(browser, report)


@pytest.fixture
def table_page(browser, tmp_path):
    frame = pd.DataFrame(
        {"name": ["party", "=art 10", 'art 9,\n"é"', "c"], "size": [900, 20_000, None, -1e-7]}
    )
    details = {3: [EntryList("Terms", [Entry("Ärmel"), Entry("c++")])]}
    table = Table(frame, search=True, details=details, muted=[True, False, False, False], hide_muted="Hide")
    return load_page(
        browser, Page("Title", sections=[Section("Themes", "", [table])]).write(tmp_path / "page.html")
    )


def load_page(browser, path, width=1200, color_scheme="light"):
    metrics = {"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    features = [{"name": "prefers-color-scheme", "value": color_scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    browser.get("about:blank")
    browser.get(path.as_uri())
    return browser


def find_element(page, selector):
    return page.find_element("css selector", selector)


def click_element(page, selector):
    """Centering it first keeps it clear of the sticky navigation bar."""
    element = find_element(page, selector)
    page.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
    element.click()


def enter_query(page, query, section="#themes"):
    search = find_element(page, f"{section} [type=search]")
    search.clear()
    search.send_keys(query)


def get_visible_rows(page, section="#themes"):
    """The text of each visible row's first cell."""
    script = """return [...document.querySelectorAll(arguments[0])]
        .filter(cell => cell.checkVisibility()).map(cell => cell.innerText)"""
    return page.execute_script(script, f"{section} tbody > tr:first-child > td:first-child")


def is_in_viewport(page, selector):
    script = """return [...document.querySelectorAll(arguments[0])].map(each => each.getBoundingClientRect())
        .map(box => box.width && box.top >= 0 && box.left >= 0
            && box.top < innerHeight && box.right <= innerWidth)"""
    return set(page.execute_script(script, selector)) == {True}


def test_it_leads_with_the_verdict_and_runs_no_term_as_code(page, themes):
    assert themes.diagnose().verdict in find_element(page, ".verdict").text
    assert find_element(page, ".verdict").location["y"] < find_element(page, "#themes").location["y"]
    page.execute_script("document.querySelectorAll('.opener').forEach(opener => opener.click())")
    text = find_element(page, "body").text
    assert all(label in text for label in [*awkward.TERMS, "<i>", "<u>"])
    assert page.execute_script("return window.ran") is None
    assert page.execute_script("return [...document.images].every(image => image.naturalWidth > 0)")
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert page.get_log("browser") == []


def test_a_row_toggles_while_text_is_selected_and_its_excerpts_continue(page):
    for selected, clicked in [("h1", "#theme-0 .long"), ("#theme-0 .long", "#theme-0 .opener")] * 2:
        was_open = find_element(page, "#theme-0 .details").is_displayed()
        script = "getSelection().selectAllChildren(arguments[0]); arguments[1].click()"
        page.execute_script(script, find_element(page, selected), find_element(page, clicked))
        assert find_element(page, "#theme-0 .details").is_displayed() != was_open
    click_element(page, "#theme-0 .opener")
    assert "ending" not in find_element(page, "#theme-0").text
    click_element(page, "#theme-0 .read-on")
    assert f"{'and so on ' * 30}<u>ending</u>" in find_element(page, "#theme-0").text


def test_back_returns_to_the_map_and_restores_the_filter(page, themes):
    enter_query(page, "T19W0")
    filtered = get_visible_rows(page)
    assert filtered == [str(themes.topic_word["t19w0"].idxmax())]
    hidden = next(theme for theme in "01" if theme not in filtered)
    hotspot = f"figure:last-child .hotspot[href='#theme-{hidden}']"
    click_element(page, hotspot)
    assert "Typical documents" in find_element(page, f"#theme-{hidden}").text
    assert is_in_viewport(page, f"#theme-{hidden}") and not is_in_viewport(page, hotspot)
    page.back()
    assert get_visible_rows(page) == filtered and is_in_viewport(page, hotspot)
    assert find_element(page, "#themes [type=search]").get_property("value") == "T19W0"
    page.forward()
    assert len(get_visible_rows(page)) == 12 and is_in_viewport(page, f"#theme-{hidden}")


def test_a_theme_links_to_its_fine_topics_and_back(page, themes):
    *_, (topic, theme) = themes.members.drop_duplicates().items()
    assert not find_element(page, f"#topic-{topic}").is_displayed()
    click_element(page, f"#theme-{theme} .opener")
    click_element(page, f"#theme-{theme} [href='#topic-{topic}']")
    assert (
        is_in_viewport(page, f"#topic-{topic}") and "Top terms" in find_element(page, f"#topic-{topic}").text
    )
    click_element(page, f"#topic-{topic} [href='#theme-{theme}']")
    assert is_in_viewport(page, f"#theme-{theme}")
    click_element(page, "#fine-topics .more")
    assert len(get_visible_rows(page, "#fine-topics")) == 10


def test_search_matches_word_starts_and_terms_of_collapsed_rows(table_page):
    for query, expected in [("art", 2), ("art 10", 1), ("rty", 0), ("rmel", 0), ("C++", 1), ("ärm", 1)]:
        enter_query(table_page, query)
        assert len(get_visible_rows(table_page)) == expected, query
    assert find_element(table_page, "[data-match]").get_attribute("data-match") == "Ärmel"
    assert find_element(table_page, ".count").text == "1 of 4 rows match."


def test_columns_sort_by_value_and_the_download_has_the_filtered_rows(table_page):
    def read_download():
        header, _, data = find_element(table_page, "[download]").get_attribute("href").partition(",")
        text = base64.b64decode(data).decode() if header.endswith("base64") else unquote(data)
        return [row[0] for row in csv.reader(io.StringIO(text, newline=""))]

    assert len(read_download()) == 5
    for column, initials in [(2, "=pca"), (2, "cp=a"), (1, "=acp")]:
        click_element(table_page, f"th:nth-child({column}) button")
        assert "".join(name[0] for name in get_visible_rows(table_page)) == initials
    click_element(table_page, "[type=checkbox]")
    assert read_download() == ["name", "'=art 10", 'art 9,\n"é"', "c"]
    enter_query(table_page, "9")
    assert read_download() == ["name", 'art 9,\n"é"']


def test_a_phone_shows_the_key_numbers_without_scrolling_sideways(browser, report):
    page = load_page(browser, report, 360)
    assert is_in_viewport(page, ".headline dd")
    click_element(page, "#theme-0 .opener")
    assert is_in_viewport(page, "#theme-0 > :first-child > td")
    assert page.execute_script("return document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("color_scheme", ["light", "dark"])
def test_tables_and_plots_follow_the_color_scheme(browser, report, color_scheme):
    page = load_page(browser, report, color_scheme=color_scheme)
    for selector in (".verdict", "#tree-and-map img"):
        brightness = imread(io.BytesIO(find_element(page, selector).screenshot_as_png))[..., :3].mean(2)
        assert (np.median(brightness) < 0.3) == (color_scheme == "dark")
        assert np.abs(brightness - np.median(brightness)).max() > 0.6  # the text has contrast
