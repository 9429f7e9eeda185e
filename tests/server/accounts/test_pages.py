import re
from datetime import timedelta

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from app.core.orm import now
from tests.flaky_link import flaky_link
from tests.server.accounts.helpers import PASSWORD, bearer, count_submissions, padded_archive
from tests.server.site import archive, masks

CHALLENGE = "/challenges/hearts"
UPLOAD_PAGE = f"{CHALLENGE}/phases/main/submit"


def fill(page, button, **fields):
    for label, text in fields.items():
        page.get_by_label(label.replace("_", " ")).first.fill(text)
    page.get_by_role("button", name=button, exact=True).click()


def choose(page, label, name, content):
    page.get_by_label(label).set_input_files({"name": name, "mimeType": "", "buffer": content})


def assert_accessible(page):
    found = Axe().run(page).response["violations"]
    assert [each["id"] for each in found if each["impact"] in ("serious", "critical")] == []


def test_a_newcomer_signs_up_registers_invites_and_uploads(site, live, open_page):
    organizer, mate = site.person("organizer"), site.person("user-b")
    site.phase(
        owner=organizer,
        registration="approval",
        terms="No *outside* data.",
        questions=['Commit "id"'],
        asks_paper=True,
    )
    page = open_page(live)
    page.goto(UPLOAD_PAGE)
    page.get_by_role("link", name="Create an account").click()
    fill(page, "Create account", Name="user-a", Email="a@example.org", Password=PASSWORD)
    page.get_by_role("link", name="Register").click()
    page.get_by_label("I accept the terms").check()
    fill(page, "Register", Team_name="<b>Team A</b>")
    fill(page, "Invite", User_name="nobody")
    expect(page.get_by_role("alert")).to_contain_text("no user named 'nobody'")
    fill(page, "Invite", User_name="user-b")
    page.get_by_role("button", name="Take back").wait_for()
    assert_accessible(page)

    other = open_page(live, mate)
    other.goto("/account")
    other.get_by_role("link", name="hearts").click()
    other.get_by_label("I accept the terms").first.check()
    fill(other, "Join <b>Team A</b>")
    other.get_by_text("Leave this team").wait_for()
    other = open_page(live, organizer)
    other.goto(f"{CHALLENGE}/teams")
    fill(other, "Approve")
    expect(other.get_by_role("row").last).to_contain_text(
        re.compile("user-a.*user-b.*approved", re.S)
    )

    page.goto(UPLOAD_PAGE)
    assert_accessible(page)
    choose(page, "Predictions", "entrée.zip", archive(masks(1)))
    choose(page, "Paper", "paper.pdf", b"%PDF-1.7\n")
    page.get_by_text("My files have other labels").click()
    fill(page, "Upload and score", Method="U-Net", Commit="abc", Label_map="one:two")
    expect(page.get_by_role("alert")).to_contain_text("label map")
    fill(page, "Upload and score", Label_map="7:3")
    page.wait_for_url("**/submissions/1")
    site.work()
    found = mate.api.get("/submissions/1").json()
    assert (found["status"], found["team"]) == ("scored", "<b>Team A</b>")
    assert (found["file_name"], found["method"]) == ("entrée.zip", "U-Net")
    assert (found["answers"], found["has_paper"]) == ({'Commit "id"': "abc"}, True)


def test_a_browsers_upload_resumes_after_a_cut(site, db, live, browser, tmp_path):
    person = site.person("user-a")
    site.phase()
    path = padded_archive(tmp_path / "large.zip", 40 * 10**6)
    # Not `open_page`: the browser logs each cut as an error.
    with flaky_link(live, [20e6, 45e6]) as link, browser.new_context(base_url=link.url) as context:
        context.set_extra_http_headers(bearer(person.token))
        page = context.new_page()
        page.goto(UPLOAD_PAGE)
        page.get_by_label("Predictions").set_input_files(path)
        fill(page, "Upload and score")
        page.wait_for_url("**/submissions/1", timeout=90_000)
    assert link.cuts == []
    # Starting over after each cut would have sent 85.
    assert link.sent < 75e6
    site.work()
    assert person.api.get("/submissions/1").json()["status"] == "scored"
    assert count_submissions(db) == 1


@pytest.mark.parametrize(
    ("sender", "team"),
    [("A baseline, outside the prizes", None), ("On behalf of user-a", "user-a")],
)
def test_an_organizer_chooses_whom_to_submit_for(site, live, open_page, sender, team):
    organizer = site.person("organizer")
    site.phase(owner=organizer, asks_paper=True)
    site.person("user-a").api.post(f"{CHALLENGE}/team", json={})
    page = open_page(live, organizer)
    page.goto(UPLOAD_PAGE)
    page.get_by_label("Submit as").select_option(sender)
    choose(page, "Predictions", "entry.zip", archive(masks(1)))
    choose(page, "Paper", "paper.pdf", b"%PDF-1.7")
    page.route("**/paper", lambda route: route.fulfill(status=409, json={"problems": []}))
    fill(page, "Upload and score", Method="U-Net")
    page.get_by_role("link", name="Add it on the submission's page").wait_for()
    expect(page.get_by_role("button", name="Upload and score")).to_be_disabled()
    found = organizer.api.get("/submissions/1").json()
    assert (found["team"], found["by_organizer"]) == (team, True)


def test_the_upload_page_works_without_javascript(site, live, browser):
    organizer = site.person("organizer")
    site.phase(owner=organizer, questions=["Commit"], asks_paper=True)
    site.person("user-a").api.post(f"{CHALLENGE}/team", json={})
    with browser.new_context(base_url=live, java_script_enabled=False) as context:
        context.set_extra_http_headers(bearer(organizer.token))
        page = context.new_page()
        page.goto(UPLOAD_PAGE)
        page.get_by_label("Submit as").select_option("On behalf of user-a")
        choose(page, "Predictions", "entry.zip", archive(masks(1)))
        fill(page, "Upload and score", Method="U-Net")
        expect(page.get_by_role("alert")).to_contain_text("asks for “Commit”")
        choose(page, "Predictions", "entry.zip", archive(masks(1)))
        fill(page, "Upload and score", Commit="abc")
        page.wait_for_url("**/submissions/1")
    found = organizer.api.get("/submissions/1").json()
    assert (found["team"], found["method"]) == ("user-a", "U-Net")
    assert found["answers"] == {"Commit": "abc"}


def test_a_paused_upload_goes_on_where_it_stopped(site, db, live, open_page, tmp_path):
    person = site.person("user-a")
    site.phase()
    page, offsets = open_page(live, person), []

    def hold_the_second_part(route):
        if route.request.method == "PATCH":
            offsets.append(int(route.request.headers["upload-offset"]))
            if len(offsets) == 2:
                return
        route.continue_()

    page.route("**/uploads/*", hold_the_second_part)
    page.goto(UPLOAD_PAGE)
    page.get_by_label("Predictions").set_input_files(padded_archive(tmp_path / "a.zip", 9 * 10**6))
    fill(page, "Upload and score")
    while len(offsets) < 2:
        page.get_by_role("button", name="Pause").wait_for()
    fill(page, "Pause")
    expect(page.get_by_role("status")).to_have_text("Paused at 8.4 MB of 9.0 MB.")
    assert count_submissions(db) == 0
    fill(page, "Resume")
    page.wait_for_url("**/submissions/1")
    assert offsets == [0, 2**23, 2**23]


def test_the_upload_page_says_what_stands_in_the_way(site, db):
    organizer, person = site.person("organizer"), site.person("user-a")
    phase = site.phase(owner=organizer, registration="approval", daily_quota=1)

    def assert_shows(words, has_form=False):
        db.commit()
        page = person.browser.get(UPLOAD_PAGE).text
        assert (words in page, 'id="upload"' in page) == (True, has_form)

    assert_shows("Register for this challenge")
    person.browser.post(f"{CHALLENGE}/team", data={"name": "Team A"})
    assert_shows("waiting for the organizers")
    decision = {"status": "declined", "reason": "Who are you?"}
    organizer.browser.post(f"{CHALLENGE}/teams/1/status", data=decision)
    assert_shows("declined your team")
    assert "Who are you?" in person.browser.get(f"{CHALLENGE}/team").text
    organizer.browser.post(f"{CHALLENGE}/teams/1/status", data={"status": "approved"})
    phase.challenge.terms = "No outside data."
    assert_shows("Read the terms")
    assert "No outside data." in person.browser.get(f"{CHALLENGE}/team").text
    person.browser.post(f"{CHALLENGE}/team/terms")
    phase.opens_at = now() + timedelta(days=1)
    assert_shows("This phase opens at")
    phase.opens_at = None
    assert_shows("Team A", has_form=True)
    started = person.api.post(f"{phase.url}/uploads", headers={"Upload-Length": "1"})
    phase.closes_at = now()
    assert_shows("choose the same file again", has_form=True)
    person.browser.delete(started.headers["Location"])
    assert_shows("This phase closed at")


def test_a_refused_form_comes_back_with_its_reason_and_without_the_password(site):
    person = site.person("user-a", password=PASSWORD)
    site.phase()
    for path, form, words in (
        ("/sign-up", {"name": "user-a", "email": "a@example.org"}, "is taken"),
        ("/sign-up", {"name": "user-b", "email": "nowhere"}, "not an email address"),
        ("/sign-in", {"name": "user-a"}, "is wrong"),
        ("/account/email", {"email": "a@example.org"}, "not your current password"),
        ("/account/password", {"new_password": "typed secret"}, "not your current password"),
        ("/account/delete", {}, "not your current password"),
        ("/account/tokens", {"name": " "}, "visible characters"),
    ):
        answer = person.browser.post(path, data=form | {"password": "typed secret"})
        assert (answer.is_client_error, words in answer.text) == (True, True), path
        assert "typed secret" not in answer.text
        assert form.get("email", "") in answer.text


def test_the_account_page_makes_tokens_and_deletes_the_account(site, live, open_page):
    site.phase()
    page = open_page(live, site.person("user-a", password=PASSWORD))
    page.goto("/account")
    page.get_by_label("Access").select_option("hearts")
    fill(page, "Create token", Token_name="cluster")
    token = bearer(page.get_by_role("status").inner_text().partition("=")[2].strip())
    assert site.api.get(f"{CHALLENGE}/phases/main/quota", headers=token).status_code == 200
    assert_accessible(page)
    page.get_by_role("row", name="cluster").get_by_text("Revoke", exact=True).click()
    page.get_by_role("button", name="Revoke the token").click()
    page.get_by_text("The token is revoked").wait_for()
    assert site.api.get(f"{CHALLENGE}/phases/main/quota", headers=token).status_code == 401

    page.get_by_text("Delete your account").click()
    page.get_by_label("I understand").check()
    page.get_by_label("Current password").last.fill(PASSWORD)
    fill(page, "Delete my account")
    page.get_by_role("link", name="Sign in", exact=True).first.wait_for()
    assert page.request.get("/api/v1/account").status == 401


def test_the_api_page_shows_every_operation_and_loads_nothing_from_elsewhere(live, open_page):
    page, requested = open_page(live), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto("/api/docs", wait_until="networkidle")
    assert {url.startswith(live) for url in requested} == {True}
    paths = page.request.get("/api/openapi.json").json()["paths"]
    ids = set(page.eval_on_selector_all("[id]", "all => all.map(each => each.id)"))
    assert {spec["operationId"] for methods in paths.values() for spec in methods.values()} <= ids
    links = page.eval_on_selector_all("a[href^='#']", "all => all.map(each => each.hash.slice(1))")
    assert set(links) <= ids
