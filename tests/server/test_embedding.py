import html
import re

import pytest
from playwright.sync_api import expect

from tests.server.routes import ALLOWED
from tests.server.site import CASES
from tests.server.world import World

EMBED = "/challenges/hearts/phases/main/leaderboard/embed"


def test_only_this_page_may_be_framed_and_it_shows_everyone_the_strangers_view(site):
    world = World(site, decimals=2)
    frameable = [
        path
        for method, path in ALLOWED
        if method == "GET"
        and "frame-ancestors 'none'"
        not in world.call("organizer", method, path).headers["Content-Security-Policy"]
    ]
    assert frameable == ["/challenges/{slug}/phases/{phase}/leaderboard/embed"]
    site.work()
    for query, has_rows in (("", True), ("?part=private", False)):
        readers = (site, *world.people.values())
        [page] = {reader.browser.get(EMBED + query).text for reader in readers}
        assert ("team-a" in page) == has_rows
        assert "<form" not in page


@pytest.mark.parametrize("hidden", ["is_draft", "members_only", "require_sign_in"])
def test_what_a_stranger_cannot_see_is_embedded_for_nobody(site, configure, hidden):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer)
    if hidden == "require_sign_in":
        configure(require_sign_in=True)
    else:
        organizer.api.patch("/challenges/hearts", json={hidden: True})
    assert [reader.browser.get(EMBED).status_code for reader in (site, organizer)] == [404, 404]
    assert "iframe" not in organizer.browser.get(f"{phase.url}/leaderboard").text


def test_the_organizers_snippet_works_on_another_site(site, live, open_page, configure, tmp_path):
    configure(public_url=live)
    organizer, title = site.person("organizer"), 'Hearts "2" <b>'
    phase = site.phase(owner=organizer, title="Main", private_cases=CASES[4:])
    organizer.api.patch("/challenges/hearts", json={"title": title})
    site.submit(site.person("user-a"), phase)
    assert "iframe" not in site.browser.get(f"{phase.url}/leaderboard").text
    shown = organizer.browser.get(f"{phase.url}/leaderboard").text
    own_site = tmp_path / "own-site.html"
    own_site.write_text(html.unescape(re.search(r"&lt;iframe.*/iframe&gt;", shown)[0]))
    page = open_page(live, organizer)
    page.goto(own_site.as_uri())
    frame = page.get_by_title(f"Leaderboard of {title}").content_frame
    frame.get_by_role("link", name="Team").click()
    expect(frame.locator("th[aria-sort]")).to_have_text("Team")
    expect(frame.get_by_role("rowheader", name="user-a")).to_be_visible()
