"""A double click does what one click does, in a real browser."""

import time

import pytest
from playwright.sync_api import expect
from sqlalchemy import event, func, select
from sqlalchemy.orm import Session

from app.accounts.links import make_link
from app.accounts.models import ApiToken
from tests.server.accounts.helpers import PASSWORD


@pytest.fixture
def slow_answers():
    """The second click must come after the first has taken effect, and before its answer."""

    def wait(_db):
        time.sleep(0.1)

    event.listen(Session, "after_commit", wait)
    yield
    event.remove(Session, "after_commit", wait)


def double_click(page, label):
    """Returns how many forms were sent."""
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request))
    button = page.get_by_role("button", name=label, exact=True)
    with page.expect_navigation():
        button.evaluate("button => { button.click(); setTimeout(() => button.click(), 60); }")
    assert page.get_by_role("alert").count() == 0
    return len(sent)


def test_each_form_is_sent_once(site, db, live, open_page, slow_answers):
    site.phase()
    other = site.person("user-b").user
    other.unverified_email = "b@example.org"
    verify = make_link(db, other, "verify-email")
    db.commit()
    page = open_page(live)
    page.goto("/sign-up")
    for label, text in (("Name", "user-a"), ("Email", "a@example.org"), ("Password", PASSWORD)):
        page.get_by_label(label, exact=True).fill(text)
    assert double_click(page, "Create account") == 1

    page.goto("/challenges/hearts/team")
    assert double_click(page, "Register") == 1

    # This form has a field named `method`, which hides the form's own.
    page.goto("/challenges/hearts/phases/main/submit")
    second_click = "new MouseEvent('click', {detail: 2, bubbles: true, cancelable: true})"
    assert not page.locator("#send").evaluate(f"button => button.dispatchEvent({second_click})")

    page.goto("/account")
    page.get_by_label("Token name").fill("cluster")
    assert double_click(page, "Create token") == 1
    page.locator("summary", has_text="Revoke").click()
    assert double_click(page, "Revoke the token") == 1

    page.goto(verify)
    assert double_click(page, "Verify my address") == 1
    reset = make_link(db, other, "reset-password")
    db.commit()
    page.goto(reset)
    page.get_by_label("New password").fill(PASSWORD)
    assert double_click(page, "Save and sign in") == 1


def test_the_second_click_spares_the_next_page_and_back_frees_the_form(site, db, live, open_page):
    page = open_page(live, site.person("user-a"))
    page.goto("/account")
    page.get_by_label("Token name").fill("first")
    button = page.get_by_role("button", name="Create token")
    button.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    for name in ("second", "third"):
        page.get_by_label("Token name").fill(name)
        button.click()
        expect(page.get_by_role("rowheader", name=name)).to_be_visible()
        page.go_back()
    assert db.scalar(select(func.count(ApiToken.id))) == 3
