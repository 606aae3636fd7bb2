"""Headless Chromium, for the explorer's page."""

import contextlib
from urllib.parse import parse_qsl


@contextlib.contextmanager
def open_chromium(home):
    from playwright.sync_api import expect, sync_playwright  # It takes a while to load.

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path="/usr/bin/chromium",
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
            env={"PATH": "/usr/bin:/bin", "HOME": str(home)},
        )
        yield browser
        browser.close()


class Tab:
    def __init__(self, browser):
        self.page = browser.new_page(viewport={"width": 1360, "height": 820})
        self.page.set_default_timeout(60_000)
        self.main = self.page.locator("main")
        self.complaints = []
        self.requests = []
        self.url = None
        self.page.on("console", lambda message: self.complaints.append(message.text))
        self.page.on("pageerror", lambda error: self.complaints.append(error.stack))
        self.page.on("dialog", lambda dialog: self.complaints.append(dialog.message) or dialog.dismiss())
        self.page.on("request", lambda request: self.requests.append(request.url))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.close()
        assert self.complaints == []
        assert [url for url in self.requests if not url.startswith((f"{self.url}/", "data:"))] == []

    def load(self, server, fragment):
        self.url = server.url
        self.page.goto(f"{server.url}/{fragment}")

    def sign_in(self, server):
        self.load(server, f"#token={server.token}")
        self.page.get_by_role("heading", name="Runs", exact=True).wait_for()

    def go(self, address):
        """Waits until the new view has taken the place of the old."""
        old = self.main.element_handle()
        self.page.evaluate("address => { location.hash = address; }", f"#/{address}")
        old.wait_for_element_state("hidden")
        self.main.locator("h1, h2").first.wait_for()

    def leave(self):
        """Before its server stops, which the page would report."""
        self.page.goto("about:blank")

    def expect_failed_requests(self, cause):
        """Chromium itself logs each request that fails."""
        self.page.evaluate("0")
        assert self.complaints
        assert all(text.startswith("Failed to load") and cause in text for text in self.complaints), (
            self.complaints
        )
        self.complaints.clear()

    def query(self):
        return dict(parse_qsl(self.page.url.partition("?")[2]))

    def card(self, title):
        return self.main.get_by_role("region", name=title, exact=True)

    def figure(self, label):
        return self.main.locator(".figure").filter(has=self.page.get_by_text(label, exact=True)).locator("dd")

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def is_too_wide(self):
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
