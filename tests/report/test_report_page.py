"""The report in Chromium."""

import csv
import io
import os
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from PIL import Image
from playwright.sync_api import expect

from browser_helpers import (
    DESKTOP,
    PHONE,
    check_layout,
    download_file,
    open_page,
    press_tab_until_focused,
)
from helpers import EXAMPLES, MARKUP, invoke_cli, run_cli

LONG_NAME = f"{'a-very-long-name-' * 8}ending.jpg"
both_devices = pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])


@pytest.fixture
def device():
    return DESKTOP


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """A directory for reports, and its URL on an HTTP server."""
    directory = tmp_path_factory.mktemp("reports")
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(directory=directory, url=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


@pytest.fixture
def page(browser, reports, device):
    with open_page(browser, reports.url, device) as page:
        yield page


def write_report(reports, name, labels_directory, *options):
    invoke_cli("report", labels_directory, "--out", reports.directory / name, *options, check=True)
    return f"{reports.url}/{name}/index.html"


@pytest.fixture(scope="module")
def example_url(reports, labels_directory):
    return write_report(reports, "example", labels_directory)


@pytest.fixture(scope="module")
def sampled_url(reports, example_rows, write_labels, tmp_path_factory):
    """A report that shows 26 of 40 images, of which one has Tibetan text, and 450 failures."""
    directory, rows = tmp_path_factory.mktemp("sampled"), []
    names = [f"trip-{index:02}/IMG_0001.jpg" for index in range(38)] + [LONG_NAME, "Cafe\u0301.jpg"]
    for name in names:
        row = example_rows["招牌.jpg" if name == LONG_NAME else "deep/招牌.jpg"]
        (directory / name).parent.mkdir(exist_ok=True)
        shutil.copy(row["uri"], directory / name)
        if name == LONG_NAME:
            words = [{"text": f"=word{i}", "text_score": 0.5} for i in range(len(row["regions"]))]
            row = row | {"regions": list(map(dict.__or__, row["regions"], words, strict=True))}
        rows.append(row | {"uri": str(directory / name)})
    for page in range(1, 451):
        error = f"damaged: truncated ({page} bytes not processed)"
        rows.append({"uri": "/scans/book.tif", "page": page, "error": error, "retry": False})
    labels_directory = write_labels(rows, directory / "labels")
    return write_report(reports, "sampled", labels_directory, "--pictures=26")


def download_matches(page):
    _, content = download_file(page, "Download matches")
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def test_report_from_file_url_shows_counts_polygons_and_failures(
    browser, reports, example_url, example_rows
):
    scripts = [r["script"] for row in example_rows.values() for r in row["regions"] or []]
    with open_page(browser, reports.directory.as_uri()) as page:
        page.goto(example_url.replace(reports.url, reports.directory.as_uri()))
        expect(page.locator("#totals")).to_have_text("7 images labeled, 6 with text; 1 failed")
        latin_cells = page.locator("#script-rows tr").first.locator("td")
        expect(latin_cells).to_have_text(["latin", str(scripts.count("latin")), "6", "", ""])
        expect(page.locator("#cards polygon")).to_have_count(len(scripts))
        expect(page.locator("#failures summary")).to_contain_text(
            "1 \N{MULTIPLICATION SIGN} not an"
        )
        expect(page.locator("#failures li")).to_contain_text(f"bad {MARKUP}.jpg, page 1")

        page.select_option("#filter", "tibetan")
        expect(page.locator("#cards polygon")).to_have_count(scripts.count("tibetan"))
        page.select_option("#filter", "images without text")
        expect(page.locator("#cards .name")).to_have_text(["book.pdf, page 1"])


@both_devices
def test_card_opens_viewer_with_copyable_source(page, example_url, example_rows):
    row = example_rows["book.pdf"]
    page.goto(example_url)
    page.locator("#cards a", has_text="book.pdf, page 2").click()
    expect(page.locator("#source")).to_have_text(f"{row['uri']}, page 2")
    expect(page.locator("dialog polygon")).to_have_count(len(row["regions"]))
    page.context.grant_permissions(["clipboard-read"])
    page.get_by_role("button", name="Copy URI").click()
    assert page.evaluate("navigator.clipboard.readText()") == row["uri"]
    check_layout(page, "report-viewer")
    page.get_by_label("Previous image").click()
    expect(page.locator("#source")).to_have_text(f"{row['uri']}, page 1")
    expect(page.locator(".selection")).to_have_text("No text was found.")
    page.get_by_role("button", name="Close").click()
    expect(page.locator("dialog")).to_be_hidden()


def test_url_restores_filter_page_image_and_region(page, sampled_url):
    page.goto(sampled_url)
    page.select_option("#filter", "latin")
    page.get_by_role("button", name="Next", exact=True).click()
    page.locator("#cards a").first.click()
    page.get_by_label("Next region").click()
    source = page.locator("#source").text_content()

    page.goto("data:,")
    page.go_back()
    expect(page.locator("#source")).to_have_text(source)
    expect(page.locator(".selection h3")).to_contain_text("Region 1 of")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    expect(page.locator("#filter")).to_have_value("script-latin")
    expect(page.locator("#position")).to_have_text("25\N{EN DASH}40 of 40, 26 with an image")
    page.go_back()
    page.go_back()
    expect(page.locator("#filter")).to_have_value("")
    expect(page.locator("#position")).to_contain_text("24 of 490")

    page.goto(f"{sampled_url}#filter=unknown&page=999&image=length")
    expect(page.locator("#position")).to_contain_text("490 of 490")


def test_search_and_download_cover_rows_outside_sample(page, sampled_url):
    page.goto(sampled_url)
    page.get_by_label("Search").fill("img_0001")
    expect(page.locator("#position")).to_contain_text("24 of 38")
    assert len(set(page.locator("#cards .muted").all_text_contents())) == 24
    assert len({match["uri"] for match in download_matches(page)}) == 38
    page.get_by_role("button", name="Next", exact=True).click()
    expect(page.locator("#cards .card").last).to_contain_text("Not in the image sample (latin)")

    page.get_by_label("Search").fill("CAF\N{LATIN CAPITAL LETTER E WITH ACUTE}")
    expect(page.locator("#cards .card")).to_have_count(1)
    page.get_by_label("Search").fill("no such file")
    expect(page.locator("#position")).to_have_text("No matches")


def test_recognized_text_is_searched_shown_and_escaped(page, sampled_url):
    page.goto(sampled_url)
    page.get_by_label("Search").fill("word1 ending")
    expect(page.locator("#cards .name")).to_have_text([LONG_NAME])
    (match,) = download_matches(page)
    assert match["text"].startswith("'=word")
    page.locator("#cards a").click()
    page.get_by_label("Next region").click()
    expect(page.locator(".selection .text")).to_contain_text("=word")
    expect(page.locator(".selection")).to_contain_text("Text score0.50")


def test_crop_links_to_its_region_outside_gallery(page, reports, labels_directory):
    page.goto(write_report(reports, "crops", labels_directory, "--pictures=0"))
    crop = page.locator("#crops a").first
    script, score, _, script_score = crop.locator("[data-script]").text_content().split()
    expect(page.locator("#cards a")).to_have_count(0)
    crop.click()
    expect(page.locator("dialog polygon.selected")).to_have_attribute("data-script", script)
    expect(page.locator(".selection dd")).to_contain_text([script, score, script_score])


@both_devices
def test_failures_are_all_listed_under_one_cause(page, sampled_url):
    page.goto(sampled_url)
    page.locator("#failures summary").click()
    expect(page.locator("#failures summary")).to_contain_text(["450"])
    expect(page.locator("#failures li")).to_have_count(450)
    expect(page.locator("#failures li").last).to_contain_text("book.tif, page 450")
    page.get_by_role("link", name="Failures").click()
    check_layout(page, "report-failures")


@pytest.fixture(scope="module")
def unavailable_url(reports, tmp_path_factory):
    """A report made after one image was deleted, and one replaced by a file of the same size."""
    directory = tmp_path_factory.mktemp("unavailable")
    paths = [directory / f"{name}.bmp" for name in ("moved", "replaced", "touched")]
    image = Image.open(EXAMPLES / "badge.jpg").reduce(3)
    for path in paths:
        image.save(path)
    run_cli("label", *paths, "--out", directory / "labels", check=True)
    paths[0].unlink()
    image.rotate(180).save(paths[1])
    os.utime(paths[2], (0, 0))
    return write_report(reports, "unavailable", directory / "labels")


@both_devices
def test_unavailable_images_are_explained(page, unavailable_url):
    page.goto(unavailable_url)
    expect(page.locator("#notice")).to_contain_text("2 images could not be shown")
    expect(page.locator("#cards a .name")).to_have_text(["touched.bmp"])
    expect(page.locator("#cards div.card")).to_contain_text(["No such file", "changed"])
    check_layout(page, "report-unavailable")
    page.get_by_role("link", name="See which").click()
    expect(page.locator("#unavailable li")).to_have_count(2)
    expect(page.locator("#unavailable li").last).to_be_in_viewport()


@both_devices
def test_section_links_scroll_and_keep_view(page, sampled_url):
    page.goto(f"{sampled_url}#filter=script-tibetan")
    name = page.locator("#cards .name")
    expect(name).to_have_text([LONG_NAME])
    assert name.evaluate("name => name.scrollWidth <= name.clientWidth")
    for link, section in (("Low confidence", "low-confidence"), ("Gallery", "gallery")):
        page.get_by_role("link", name=link).click()
        expect(page.locator(f"#{section} h2")).to_be_in_viewport()
        check_layout(page, f"report-{section}")
    assert page.url.endswith("#filter=script-tibetan")
    page.goto(sampled_url)
    expect(page.locator("#cards svg")).to_have_count(24)
    check_layout(page, "report-top")


def test_report_works_by_keyboard_alone(page, example_url):
    page.goto(example_url)
    expect(page.locator("#position")).to_contain_text("of 8")
    press_tab_until_focused(page, page.get_by_label("Search"))
    page.keyboard.type("turned")
    card = page.locator("#cards a")
    expect(card).to_have_count(1)
    press_tab_until_focused(page, card)
    page.keyboard.press("Enter")
    expect(page.locator(".stage")).to_be_focused()
    page.keyboard.press("ArrowRight")
    expect(page).to_have_url(re.compile(r"#search=turned&image=\d+&region=\d+$"))
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile("#search=turned$"))
    expect(card).to_be_focused()
