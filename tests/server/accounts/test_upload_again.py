"""Sending a form again: it still works, and the second upload is never taken for the first."""

import hashlib
import os

import numpy as np
import pytest
from playwright.sync_api import expect

from app.challenges.models import Phase
from tests.server.accounts.helpers import bearer, padded_archive, refusal
from tests.server.conftest import QUIET_BROWSER
from tests.server.site import archive, masks
from tests.services import find_program

UPLOAD_PAGE = "/challenges/hearts/phases/main/submit"


@pytest.fixture
def page(browser, live, site):
    """In a Chromium with its back/forward cache, which Playwright turns off by default."""
    with browser.browser_type.launch(
        executable_path=find_program("chromium"),
        args=QUIET_BROWSER,
        ignore_default_args=["--disable-back-forward-cache"],
    ) as caching:
        site.phase()
        sender = bearer(site.person("user-a").token)
        opened = caching.new_page(base_url=live, extra_http_headers=sender)
        opened.goto(UPLOAD_PAGE)
        yield opened


def test_after_back_a_corrected_upload_is_a_new_submission(site, page, tmp_path):
    path = tmp_path / "entry.zip"
    path.write_bytes(archive({c: np.where(m == 3, 4, m).astype("u1") for c, m in masks().items()}))
    page.get_by_label("Predictions").set_input_files(path)
    # Playwright loses track of a page that comes back from the cache, so the page acts by itself.
    page.evaluate("""() => addEventListener("pageshow", (e) => e.persisted && setTimeout(() => {
        document.querySelector("[name=label_map]").value = "4:3";
        document.querySelector("#send").click();
    }))""")
    page.get_by_role("button", name="Upload and score").dblclick()
    page.wait_for_url("**/submissions/1")
    site.work()
    page.get_by_text("could not be scored").wait_for()  # the page reloads by itself
    page.evaluate("() => void setTimeout(() => history.back())")
    for _ in range(100):
        if page.request.get("/api/v1/submissions/2").ok:
            break
        page.wait_for_timeout(200)
    site.work()
    found = page.request.get("/api/v1/challenges/hearts/phases/main/submissions").json()["items"]
    assert [entry["status"] for entry in found] == ["scored", "rejected"]


def test_a_form_with_a_file_survives_what_goes_wrong(site, db, live, page, tmp_path):
    site.phase("kidneys", asks_paper=True)
    person = site.person("user-b")
    url = site.upload(person, db.get_one(Phase, 2)).json()["url"]
    page.context.set_extra_http_headers({})
    cookies = [{"name": n, "value": v, "url": live} for n, v in person.browser.cookies.items()]
    page.context.add_cookies(cookies)
    page.set_default_timeout(10_000)
    page.goto(url)
    paper, alert = tmp_path / "paper.pdf", page.get_by_role("alert")
    button = page.get_by_role("button", name="Upload the PDF")

    def choose():
        paper.write_bytes(b"%PDF-1.7")
        page.locator("[type=file]").set_input_files([])
        page.locator("[type=file]").set_input_files(paper)

    def warns_of_leaving():
        return page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")

    choose()
    site.work()
    page.get_by_role("button", name="Reload").wait_for()
    assert "updates by itself" not in page.content()

    paper.unlink()
    button.click()
    expect(alert).to_contain_text("cannot be read")

    choose()
    held = []
    page.route("**/paper", lambda route: held.append(route), times=1)
    with page.expect_request("**/paper"):
        button.click()
    assert warns_of_leaving()
    held[0].fulfill(status=502, body="Bad gateway")
    expect(alert).to_contain_text("answered 502")
    assert not warns_of_leaving()

    page.context.clear_cookies()
    button.click()
    expect(alert).to_contain_text("no longer signed in")
    page.context.add_cookies(cookies)

    # Back needs another page to come from, which this form gets by starting at another address.
    page.evaluate("""() => {
        history.replaceState(null, "", "?first");
        addEventListener("pageshow", () => setTimeout(() => {
            const isOff = document.querySelector("[data-upload] button").disabled;
            location.assign(`/?off=${isOff}`);
        }));
    }""")
    button.click()
    page.get_by_text("Replace the PDF").wait_for()
    page.evaluate("() => void setTimeout(() => history.back())")
    page.wait_for_url("**/?off=*")
    assert page.url.endswith("off=false")


def test_two_files_of_one_name_size_and_time_are_not_spliced(page, tmp_path):
    first = padded_archive(tmp_path / "entry.zip", 9 * 10**6)
    content = bytearray(first.read_bytes())
    content[5 * 10**6] ^= 1
    (tmp_path / "other").mkdir()
    second = tmp_path / "other" / "entry.zip"
    second.write_bytes(content)
    for path in (first, second):
        os.utime(path, (10**9, 10**9))

    def refuse_the_second_part(route):
        if route.request.headers.get("upload-offset", "0") == "0":
            route.continue_()
        else:
            route.fulfill(status=400, json={"problems": [{"message": "Cut off."}]})

    page.route("**/uploads/*", refuse_the_second_part)
    page.get_by_label("Predictions").set_input_files(first)
    page.get_by_role("button", name="Upload and score").click()
    page.get_by_text("Cut off.").wait_for()
    page.unroute("**/uploads/*")
    page.get_by_label("Predictions").set_input_files(second)
    page.get_by_role("button", name="Upload and score").click()
    page.wait_for_url("**/submissions/1")
    found = page.request.get("/api/v1/submissions/1").json()
    assert found["sha256"] == hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize("other", [{"label_map": "4:3"}, {"method": "B"}, {"description": "B"}])
def test_a_repeated_key_with_other_details_is_a_conflict(site, other):
    phase, person = site.phase(), site.person("user-a")
    first = site.upload(person, phase, idempotency_key="a").json()
    assert site.upload(person, phase, idempotency_key="a").json()["id"] == first["id"]
    details, content = {"idempotency_key": "a", **other}, archive(masks(1))
    for answer in (
        site.upload(person, phase, **details),
        person.api.post(f"{phase.url}/submissions", data=details, files={"file": content}),
        person.api.post(f"{phase.url}/uploads", json=details, headers={"Upload-Length": "9"}),
    ):
        assert refusal(answer) == (409, "idempotency_key_reused")
