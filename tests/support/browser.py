"""`steelyard view` in a process of its own, and reading its pages in a real browser."""

import contextlib

from tests.support.command import start


def shown(page, selector):
    return page.locator(f"{selector}:visible").all_inner_texts()


@contextlib.contextmanager
def viewing(prefix, *flags):
    """Gives the start-up URL. The server must end cleanly, with no traceback."""
    process = start("view", prefix, *flags)
    try:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        yield line.split()[-1]
    finally:
        process.terminate()
        errors = process.communicate()[1]
    assert (process.returncode, errors) == (0, "")


@contextlib.contextmanager
def tab_at(browser, url, **settings):
    """No page may ask another host for anything, break its own policy or raise an error."""
    trouble, origin = [], url.partition("/?")[0]
    with browser.new_context(base_url=origin, **settings) as context:
        page = context.new_page()
        page.on("request", lambda own: own.url.startswith(origin) or trouble.append(own.url))
        page.on("pageerror", lambda error: trouble.append(error.message))
        page.on("console", lambda own: "status of 4" in own.text or trouble.append(own.text))
        page.goto(url)
        yield page
    assert trouble == []


def settled(page):
    """Wait for the page behind any that says "Reading"."""
    page.wait_for_load_state()
    page.wait_for_selector("main:not(:has([data-reload]))")
    page.wait_for_load_state()
    return page


def press(page, what):
    """Click what a selector finds, or press a key, and wait for the next page."""
    with page.expect_navigation():
        if what.startswith("key="):
            page.keyboard.press(what[4:])
        else:
            page.locator(what).first.click()
    return settled(page)


def visit(page, address):
    page.goto(address)
    return settled(page)
