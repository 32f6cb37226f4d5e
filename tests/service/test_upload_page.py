"""The upload page and the shared viewer in Chromium, against a real server."""

import base64
import io
import json

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageColor
from playwright.sync_api import expect

from browser_helpers import (
    DESKTOP,
    PHONE,
    check_layout,
    download_file,
    open_page,
    press_tab_until_focused,
)
from helpers import EXAMPLES, MARKUP, encode_image
from wildtext.structures.scripts import get_script_color

PHOTO = (EXAMPLES / "shopfront.jpg").read_bytes()
BADGE = Image.open(EXAMPLES / "badge.jpg").reduce(2)
BLANK = Image.new("RGB", (300, 200), "white")
PDF = encode_image(BLANK, "PDF", save_all=True, append_images=[BADGE, BLANK], resolution=200)
both_devices = pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])


@pytest.fixture
def device():
    return DESKTOP


@pytest.fixture
def page(browser, server, device):
    """The upload page with the token already in its hidden field."""
    with open_page(browser, server.url, device) as page:
        page.goto(server.url)
        page.locator("#token").evaluate("(input, token) => input.value = token", server.token)
        yield page


def choose_file(page, name, content):
    page.set_input_files("#file-input", {"name": name, "mimeType": "", "buffer": content})


def drop_files(page, contents_by_name):
    transfer = page.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const [name, content] of Object.entries(files))
                transfer.items.add(new File([Uint8Array.fromBase64(content)], name));
            return transfer;
        }""",
        {name: base64.b64encode(content).decode() for name, content in contents_by_name.items()},
    )
    page.dispatch_event("#drop-zone", "drop", {"dataTransfer": transfer})


def get_image_box(page):
    return page.locator(".stage svg").bounding_box()


@both_devices
def test_viewer_selects_region_by_pointer(page, pipeline, device):
    check_layout(page, "upload-empty")
    drop_files(page, {MARKUP: PHOTO})
    result = pipeline(PHOTO)
    expect(page.locator("#status")).to_have_text(f"{MARKUP}: {len(result.regions)} regions")
    for polygon, region in zip(page.locator("polygon").all(), result.regions, strict=True):
        color = ImageColor.getrgb(get_script_color(region.script))
        expect(polygon).to_have_css("stroke", f"rgb{color}")
    expect(page.locator(".legend")).to_contain_text("tibetan: 1")
    box = get_image_box(page)
    assert box["width"] / box["height"] == pytest.approx(result.width / result.height, rel=0.01)

    index, region = next(item for item in enumerate(result.regions) if item[1].script == "tibetan")
    polygon = page.locator("polygon").nth(index)
    polygon.tap() if device is PHONE else polygon.click()
    expect(polygon).to_have_class("selected")
    expect(page.locator(".selection dd")).to_have_text(
        [
            "tibetan",
            f"{region.score:.2f}Confidence that this is text, from 0 to 1",
            f"{region.script_score:.2f}Probability that its script is tibetan",
        ]
    )
    check_layout(page, "upload-selected")


def test_viewer_zooms_and_pans_by_mouse(page):
    choose_file(page, "a.jpg", PHOTO)
    page.locator("polygon").first.hover()
    fitted, target = get_image_box(page), page.locator("polygon").first.bounding_box()
    x, y = target["x"] + target["width"] / 2, target["y"] + target["height"] / 2
    for _ in range(3):
        page.get_by_label("Zoom in").click()
    zoomed = get_image_box(page)
    assert zoomed["width"] == pytest.approx(1.5**3 * fitted["width"], rel=0.05)

    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x - 50, y, steps=5)
    page.mouse.up()
    assert get_image_box(page)["x"] == pytest.approx(zoomed["x"] - 50, abs=2)
    expect(page.locator("polygon.selected")).to_have_count(0)

    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(page.locator(".stage")).to_have_css("--zoom", str(1.5**4))
    page.get_by_label("Fit the image").click()
    assert get_image_box(page) == fitted


def test_page_works_by_keyboard_alone(page, server):
    # Playwright starts intercepting asynchronously, so subscribe well before the key press.
    page.on("filechooser", lambda chooser: chooser.set_files(EXAMPLES / "shopfront.jpg"))
    page.reload()
    press_tab_until_focused(page, page.locator("#file-input"))
    page.keyboard.press("Space")
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.insert_text(server.token)
    page.keyboard.press("Enter")
    expect(page.locator(".stage")).to_be_focused()

    count, fitted = page.locator("polygon").count(), get_image_box(page)
    for key, position in (("ArrowRight", 1), ("ArrowRight", 2), ("ArrowLeft", 1)):
        page.keyboard.press(key)
        expect(page.locator(".selection h3")).to_have_text(f"Region {position} of {count}")
    page.keyboard.type("+++++")
    for position in range(count, 0, -1):
        page.keyboard.press("ArrowLeft")
        expect(page.locator(".selection h3")).to_have_text(f"Region {position} of {count}")
        expect(page.locator("polygon.selected")).to_be_in_viewport()
    check_layout(page, "upload-zoomed")
    zoomed = get_image_box(page)
    page.keyboard.press("Shift+ArrowRight")
    assert get_image_box(page)["x"] < zoomed["x"]
    page.keyboard.press("0")
    assert get_image_box(page) == fitted

    press_tab_until_focused(page, page.get_by_role("button", name="Save JSON"))
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert download.value.suggested_filename == "shopfront.json"


def test_save_buttons_give_json_and_overlay(page, server):
    choose_file(page, "招牌.jpg", PHOTO)
    expected = server.send_request("/v1/label", data=PHOTO).json()
    name, content = download_file(page, "Save JSON")
    assert (name, json.loads(content)) == ("招牌.json", expected)

    name, content = download_file(page, "Save image")
    overlay = Image.open(io.BytesIO(content)).convert("RGB")
    assert (name, overlay.size) == ("招牌-regions.png", (expected["width"], expected["height"]))
    region = expected["regions"][-1]  # drawn last, so nothing covers it
    color = ImageColor.getrgb(get_script_color(region["script"]))
    assert overlay.getpixel(region["polygon"][1]) == pytest.approx(color, abs=60)
    difference = np.abs(np.asarray(overlay, int) - np.asarray(Image.open(io.BytesIO(PHOTO))))
    assert np.median(difference) < 4


@pytest.mark.parametrize("format_name", ["PDF", "HEIF", "TIFF", "WEBP"])
def test_viewer_shows_decoded_upright_image(page, format_name):
    pillow_heif.register_heif_opener()
    if format_name == "WEBP":
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        content = encode_image(BADGE.rotate(90, expand=True), format_name, exif=exif)
    else:
        content = encode_image(BADGE, format_name, resolution=200)
    choose_file(page, "badge", content)
    expect(page.locator(".legend")).to_contain_text("latin")
    expect(page.locator("#page-controls")).to_be_hidden()
    displayed = Image.open(io.BytesIO(download_file(page, "Save image")[1])).convert("RGB")
    assert displayed.size == pytest.approx(BADGE.size, abs=1)
    difference = np.abs(np.asarray(displayed.resize(BADGE.size), int) - np.asarray(BADGE))
    assert np.median(difference) < 8


@both_devices
def test_pdf_opens_with_page_controls(page):
    choose_file(page, "book.pdf", PDF)
    expect(page.locator("#status")).to_have_text("book.pdf: 0 regions")
    expect(page.locator("#page-count")).to_have_text("of 3")
    expect(page.get_by_label("Previous page")).to_be_disabled()
    page.get_by_label("Next page").click()
    expect(page.locator(".legend")).to_contain_text("latin")
    expect(page.get_by_label("Next page")).to_be_focused()
    check_layout(page, "upload-pdf")
    name, content = download_file(page, "Save JSON")
    assert (name, json.loads(content)["page"]) == ("book-page2.json", 2)
    page.locator("#page-number").fill("3")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text("book.pdf: 0 regions")
    expect(page.get_by_label("Next page")).to_be_disabled()


@both_devices
def test_transient_failure_offers_retry(page):
    retry = page.get_by_role("button", name="Try again")
    page.context.set_offline(True)
    choose_file(page, "a.jpg", PHOTO)
    expect(page.locator("#status")).to_contain_text("the server is unreachable")
    expect(retry).to_be_focused()
    check_layout(page, "upload-retry")
    page.context.set_offline(False)

    page.route("**/v1/label?*", lambda route: route.fulfill(status=503, body="text"), times=1)
    retry.click()
    expect(page.locator("#status")).to_have_text("a.jpg: the server is unavailable (HTTP 503)")
    retry.click()
    expect(page.locator(".legend")).to_contain_text("tibetan")
    expect(retry).to_be_hidden()


def test_choosing_same_file_again_sends_it_again(page, tmp_path):
    (tmp_path / "notes.jpg").write_text("notes")
    for _ in range(2):
        with page.expect_request("**/v1/label?*"):
            page.set_input_files("#file-input", tmp_path / "notes.jpg")
        expect(page.locator("#status")).to_contain_text("notes.jpg: not an image")
        expect(page.locator("#file-input")).to_have_value("")
    expect(page.get_by_role("button", name="Try again")).to_be_hidden()


@both_devices
def test_every_dropped_file_can_be_shown(page):
    long_name = f"{'a-long-name-' * 12}.txt"
    drop_files(page, {"a.jpg": PHOTO, long_name: b"notes"})
    expect(page.locator(".legend")).to_contain_text("tibetan")
    page.get_by_label("2 files").select_option(long_name)
    expect(page.locator("#status")).to_contain_text(f"{long_name}: not an image")
    expect(page.locator("#viewer")).to_be_hidden()
    check_layout(page, "upload-files")


@both_devices
def test_token_form_accepts_unicode_and_hides(page, server):
    page.reload()
    choose_file(page, "a.jpg", PHOTO)
    expect(page.get_by_text("This server needs an access token")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("Bearer")
    page.get_by_label("Token").fill("wrong")
    page.get_by_role("button", name="Continue").click()
    expect(page.locator("#status")).to_have_text("The server did not accept that token.")
    check_layout(page, "upload-token")
    page.get_by_label("Token").fill(f" {server.token} ")
    page.get_by_role("button", name="Continue").click()
    expect(page.locator(".legend")).to_contain_text("tibetan")
    expect(page.locator("#token-form")).to_be_hidden()
