"""What a person types stays with its action, in real Chromium."""

import pytest
from playwright.sync_api import expect

from support import eventually
from support.browser import press, sign_in
from support.project import reaches


@pytest.fixture
def unknowns(shop, client):
    shop.worker()
    for name in ("first", "second", "third"):
        client.submit("page", {"then": "crash"}, action_id=name)
        reaches(client, name, "unknown")


def card(page, name):
    return page.locator("article", has=page.get_by_role("link", name=name, exact=True))


def fill(form, verdict, note):
    form.get_by_label(verdict).check()
    form.get_by_label("How you know").fill(note)


def typed(page):
    """The verdict and the note in each form."""
    read = "forms => forms.map(form => [form.outcome.value, form.note.value])"
    return page.locator(".decision").evaluate_all(read)


def try_again(client, name):
    client.resolve(name, "failed", note="not in their log", by="colleague")
    client.retry(name, by="colleague")
    eventually(lambda: (now := client.action(name)).attempts == 2 and now.status == "unknown")


@pytest.mark.parametrize("script", [True, False], ids=["script", "no script"])
def test_back_puts_what_was_typed_into_its_own_actions_form(api, unknowns, new_page, script):
    page = sign_in(new_page(java_script_enabled=script), api.url, api.caller("admin").key)
    fill(card(page, "first"), "It happened", "about the first")
    fill(card(page, "second"), "It did not happen", "about the second")
    with page.expect_navigation():
        press(card(page, "first"), "Resolve")
    page.go_back()
    eventually(lambda: typed(page) == [["failed", "about the second"], ["", ""]])
    if script:
        page.go_forward()
        assert typed(page) == [["failed", "about the second"], ["", ""]]
        fill(card(page, "second"), "It happened", "on second thoughts")
        for move in (page.reload, page.go_back):
            move()
            eventually(lambda: typed(page) == [["succeeded", "on second thoughts"], ["", ""]])
        assert "about the first" not in page.evaluate("JSON.stringify(sessionStorage)")
        with page.expect_navigation():
            press(page, "Sign out")
        assert "thoughts" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_a_form_keeps_its_revision_through_a_refresh_and_a_stale_one_keeps_its_text(
    api, client, unknowns, new_page
):
    page = new_page()
    page.clock.install(time=0)
    page.clock.pause_at(3_600)  # No refresh sees the states in between.
    sign_in(page, api.url, api.caller("admin").key).wait_for_load_state()
    fill(card(page, "first"), "It did not happen", "I phoned them")
    try_again(client, "first")
    page.clock.fast_forward(2_000)
    expect(page.get_by_role("link", name="This has changed")).to_be_visible()
    with page.expect_navigation():
        press(card(page, "first"), "Resolve")
    expect(page.get_by_role("alert")).to_contain_text("retried by colleague")
    assert typed(page) == [["failed", "I phoned them"]]
    assert client.action("first").status == "unknown"


def test_a_verdict_on_one_attempt_is_not_put_back_for_the_next(api, client, unknowns, new_page):
    page = sign_in(new_page(), api.url, api.caller("admin").key)
    fill(card(page, "third"), "It did not happen", "I phoned them")
    page.goto(f"{api.url}/events")
    try_again(client, "third")
    page.go_back()
    expect(card(page, "third").get_by_text("changed since you typed")).to_be_visible()
    assert sorted(typed(page)) == [["", ""], ["", ""], ["", "I phoned them"]]
