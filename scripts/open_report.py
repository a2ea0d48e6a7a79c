"""Open a report's index.html in headless Chromium, offline, and fail unless it draws cleanly."""

import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    chromium = os.environ.get("BGCORRECT_CHROMIUM") or shutil.which("chromium")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    browser = playwright.chromium.launch(executable_path=chromium, args=flags)
    page, errors = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", errors.append)
    page.goto(Path(sys.argv[1]).resolve().as_uri())
    page.locator("figure .trace").first.wait_for(state="attached")
    sys.exit(f"The report has errors: {errors}" if errors else 0)
