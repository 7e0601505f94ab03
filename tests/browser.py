"""Headless Chromium."""

import json
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 800}


@contextmanager
def chromium(size=DESKTOP, **options):
    """A page, and a list of its errors and of its requests to other machines."""
    program = shutil.which("chromium") or pytest.skip("needs Chromium on PATH")
    flags = ["--allow-file-access-from-files", "--disable-gpu"]
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=flags) as browser,
    ):
        page, faults = browser.new_page(viewport=size, **options), []
        own = ("http://127.0.0.1:", "blob:", "data:", "file:")
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        yield page, faults


def ask_chromium(folder, probe_html, *, dark=False):
    """Open a page in `folder` that, once loaded, replaces its body with JSON, and return that."""
    (folder / "probe.html").write_text(probe_html)
    with chromium(color_scheme="dark" if dark else "light") as (page, _):
        page.goto((folder / "probe.html").as_uri())
        page.wait_for_function("document.body.textContent && !document.body.children.length")
        return json.loads(page.text_content("body"))
