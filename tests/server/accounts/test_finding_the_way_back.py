"""Signing in with what one remembers, and coming back to where one was."""

import html
import re

import pytest

from app.accounts.links import make_link
from tests.server.accounts.helpers import PASSWORD, bearer, refusal, sign_in, sign_up

BOARD = "/challenges/hearts/phases/main/leaderboard?sort=team&order=desc"


def link_to(page, text):
    return html.unescape(re.search(rf'<a [^>]*href="([^"]+)">{text}', page.text)[1])


def form_action(page):
    return html.unescape(re.search(r'method="post" action="(?!/sign-out)([^"]+)"', page.text)[1])


def name_of(site, answer):
    return site.api.get("/account", headers=bearer(answer.json()["token"])).json()["name"]


def test_an_address_signs_in_before_it_is_verified(site):
    sign_up(site, "user-a", "A@example.org")
    assert name_of(site, sign_in(site, "a@example.org")) == "user-a"
    assert sign_in(site, "a@example.org", "another password").status_code == 401


def test_typing_in_someone_elses_address_neither_opens_nor_blocks_their_account(site):
    sign_up(site, "user-b", "a@example.org")
    site.person("user-a", password="the owner's own", email="a@example.org")
    assert name_of(site, sign_in(site, "a@example.org", "the owner's own")) == "user-a"
    assert name_of(site, sign_in(site, "a@example.org")) == "user-b"


def test_guesses_by_address_count_against_each_account_that_gave_it(site):
    sign_up(site, "user-b", "a@example.org")
    sign_up(site, "user-a", "a@example.org")
    for _ in range(10):
        sign_in(site, "a@example.org", "a wrong guess")
    assert sign_in(site, "user-a").status_code == 429


@pytest.mark.parametrize(("is_verified", "status"), [(False, 403), (True, 201)])
def test_an_unverified_address_brings_no_new_quota_but_cannot_shut_out_its_owner(
    site, is_verified, status
):
    phase, first = site.phase(), site.person("user-a")
    first.api.put("/account/email", json={"email": "a@example.org"})
    site.upload(first, phase)
    first.api.post("/account/delete", json={})
    second = site.person("user-b", email="a@example.org" if is_verified else None)
    if not is_verified:
        second.api.put("/account/email", json={"email": "a@example.org"})
    assert second.api.post("/challenges/hearts/team", json={}).status_code == status


def test_the_sign_in_link_comes_back_to_its_page(site):
    site.phase()
    site.person("user-a", password=PASSWORD)
    form = site.browser.get(link_to(site.browser.get(BOARD), "Sign in"))
    form = site.browser.get(link_to(form, "Sign in"))
    answer = site.browser.post(form_action(form), data={"name": "user-a", "password": PASSWORD})
    assert answer.headers["Location"] == BOARD


def test_a_form_sent_after_the_session_ended_comes_back_to_its_page(site):
    site.phase()
    team = "/challenges/hearts/team"
    answer = site.browser.post(f"{team}/edit", headers={"Referer": f"http://testserver{team}"})
    assert answer.headers["Location"] == "/sign-in?next=%2Fchallenges%2Fhearts%2Fteam"


def test_the_way_back_survives_a_mail(site, mailbox):
    def open_mailed_link():
        link = re.search(r"https://[^/\s]+(/\S+code=\S+)", mailbox.next_text("a@example.org"))[1]
        page = site.browser.get(link)
        return form_action(page), re.search(r'name="code" value="([^"]+)"', page.text)[1]

    site.phase()
    form = site.browser.get(link_to(site.browser.get(BOARD), "Sign in"))
    account = {"name": "user-a", "email": "a@example.org", "password": PASSWORD}
    site.browser.post(link_to(form, "Create an account"), data=account)
    action, code = open_mailed_link()
    assert link_to(site.browser.post(action, data={"code": code}), "Continue") == BOARD

    forgot = site.browser.get(link_to(form, "Forgot"))
    site.browser.post(form_action(forgot), data={"email": "a@example.org"})
    action, code = open_mailed_link()
    answer = site.browser.post(action, data={"code": code, "password": PASSWORD})
    assert answer.headers["Location"] == BOARD


@pytest.mark.parametrize("purpose", ["reset-password", "verify-email"])
def test_a_used_link_shows_no_form(site, db, purpose):
    link = make_link(db, site.person("user-a").user, purpose)
    db.commit()
    assert 'name="code"' in site.browser.get(link).text
    given = {"code": link.partition("=")[2]}
    given |= {"password": PASSWORD} if purpose == "reset-password" else {}
    assert site.api.post(f"/{purpose}", json=given).status_code == 204
    page = site.browser.get(link).text
    assert "already used" in page
    assert 'name="code"' not in page
    assert refusal(site.api.post(f"/{purpose}", json=given)) == (422, "bad_link")


def test_changing_a_password_says_that_tokens_stay(site):
    person = site.person("user-a", password=PASSWORD)
    assert "API tokens keep working" in person.browser.get("/account").text
    change = {"password": PASSWORD, "new_password": "a new password"}
    page = person.browser.post("/account/password", data=change, follow_redirects=True)
    assert "API tokens still work" in page.text
    assert person.api.get("/account").status_code == 200
