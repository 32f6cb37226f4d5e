"""Shared by the tests of the report and of the upload page."""

import os
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=60_000)


@contextmanager
def open_page(browser, url_prefix, device=DESKTOP):
    """Yield a page that must request only URLs under `url_prefix`, and raise no error or alert."""
    page, errors = browser.new_page(**device), []
    page.set_default_timeout(60_000)
    for event in ("pageerror", "dialog"):
        page.on(event, lambda error: errors.append(error))
    allowed_prefixes = url_prefix, "data:", "blob:"
    page.on("request", lambda r: r.url.startswith(allowed_prefixes) or errors.append(r.url))
    try:
        yield page
    finally:
        page.close()
    assert errors == []


def check_layout(page, state_name):
    """Assert that nothing scrolls sideways. Saves a screenshot if WILDTEXT_SCREENSHOTS is set."""
    width = page.viewport_size["width"]
    if directory := os.environ.get("WILDTEXT_SCREENSHOTS"):
        page.screenshot(path=Path(directory, f"{state_name}-{width}.png"))
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(
        "[...document.querySelectorAll('dialog')].every(d => d.scrollWidth <= d.clientWidth)"
    )


def press_tab_until_focused(page, locator):
    for _ in range(60):
        if locator.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"the Tab key never reached {locator}")


def download_file(page, button_name):
    """Click a button, and return the name and the content of the file that it saves."""
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name).click()
    return download.value.suggested_filename, Path(download.value.path()).read_bytes()
