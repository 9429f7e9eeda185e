"""What organizers and teams do by mistake loses nothing, and pages say what is so."""

import re

import pytest
from sqlalchemy import select

from app.submissions.models import Submission
from tests.server.routes import ALLOWED
from tests.server.site import CASES, archive, masks
from tests.server.test_versions import revise, version
from tests.server.world import World

COUNTS = "This is the entry that counts"


@pytest.fixture
def owner(site):
    return site.person("organizer")


def code(answer):
    return answer.json()["problems"][0]["code"]


def test_a_final_entry_is_said_to_count_only_while_it_does(site, owner):
    phase, team = site.phase(owner=owner, asks_paper=True), site.person("team-a")
    url = site.submit(team, phase)["url"]
    team.api.post(f"{url}/final")
    assert COUNTS not in team.browser.get(url).text
    team.api.put(f"{url}/paper", content=b"%PDF-1.7")
    assert COUNTS in team.browser.get(url).text
    owner.api.post(f"{url}/disqualify", json={"reason": "Copied"})
    assert COUNTS not in team.browser.get(url).text


def test_the_reveal_waits_for_a_correction(site, owner):
    phase = site.phase(owner=owner)
    site.submit(site.person("team-a"), phase)
    owner.api.post(f"{phase.url}/close")
    revise(owner, phase, masks(0, [*CASES, "case_07"]))
    for status in ("preparing", "rescoring"):
        assert version(owner, phase, 2)["status"] == status
        assert code(owner.api.post(f"{phase.url}/reveal")) == "correction_waits"
        site.work()
    owner.api.post(f"{phase.url}/versions/2/discard")
    assert owner.api.post(f"{phase.url}/reveal").json()["revealed_at"]


def test_a_file_that_is_no_pdf_spends_no_submission(site, live, open_page, db):
    phase = site.phase(asks_paper=True)
    page = open_page(live, site.person("team-a"))
    page.goto(f"{phase.url}/submit")
    for label, content in (("Predictions", archive(masks(1))), ("Paper (PDF)", b"PK a docx")):
        page.get_by_label(label).set_input_files({"name": "a", "mimeType": "", "buffer": content})
    page.get_by_role("button", name="Upload and score").click()
    page.get_by_text("is not a PDF").wait_for()
    assert db.scalar(select(Submission.id)) is None
    assert page.get_by_role("button", name="Upload and score").is_enabled()


def test_nothing_is_removed_with_one_click(site):
    world, found = World(site), set()
    world.people["organizer"].api.post("/challenges/hearts/team", json={})
    removing = re.compile(r'action="[^"]*/(delete|remove|revoke|leave|withdraw)"|name="(remove)"')
    confirmation = re.compile(
        r"<details>\s*<summary>[^<]*</summary>\s*<p>[^<]+</p>\s*<form.*?</form>", re.S
    )
    for method, path in ALLOWED:
        if method == "GET" and not path.startswith("/api/"):
            html = world.call("organizer", method, path).text
            found.update(map("".join, removing.findall(html)))
            # Deleting an account asks for the password instead.
            rest = confirmation.sub("", html).replace("/account/delete", "")
            assert not removing.search(rest), path
    assert found == {"delete", "remove", "revoke", "leave", "withdraw"}
