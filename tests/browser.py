"""Asks headless Chromium what it makes of a page."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest


def ask_chromium(folder, probe_html, *, dark=False):
    """Open a page in `folder` that, once loaded, replaces its body with JSON, and return that."""
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium on PATH")
    (folder / "probe.html").write_text(probe_html)
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        f"--user-data-dir={folder / 'profile'}",
        f"--blink-settings=preferredColorScheme={int(not dark)}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = ["chromium", *flags, "--dump-dom", (folder / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(unescape(re.search(r"<body>(.*?)\s*</body>", dom, re.DOTALL)[1]))
