"""Real Chromium, as `ops/install-browser.sh` leaves it."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
_ON_A_MAC = Path("/Applications/Google Chrome.app/Contents/MacOS/Google Chrome")
# Each new window would spend half a second on preparing the pop-ups of its address bar. This flag
# takes the place of Playwright's own, so it repeats the features that change how a page behaves or
# that make the browser call other hosts.
_DISABLED = (
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,PaintHolding,HttpsUpgrades,"
    "HttpsFirstBalancedModeAutoEnable,ThirdPartyStoragePartitioning,LensOverlay,MediaRouter,"
    "OptimizationHints,NetworkTimeServiceQuerying,AimEnabled,PreconnectToSearch,"
    "SpareRendererForSitePerProcess"
)
# A machine with no graphics card would emulate one, which costs more than to draw without it.
_NO_GPU = ("--disable-gpu", "--disable-software-rasterizer")


@contextmanager
def chromium():
    found = shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        program = found or (_ON_A_MAC if _ON_A_MAC.exists() else None)
        browser = playwright.chromium.launch(executable_path=program, args=[_DISABLED, *_NO_GPU])
        try:
            yield browser
        finally:
            browser.close()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def sign_in(page, url, key):
    page.goto(url)
    page.get_by_label("Key").fill(key)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Sign out").wait_for()
    return page
