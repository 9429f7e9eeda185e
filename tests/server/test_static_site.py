import io
import re
import zipfile

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from app.http.saved_pages import saved_page
from segboard.cli import main
from tests.server.boards import analyse, enter, eroded
from tests.server.site import CASES, masks

ADDRESS = "/challenges/hearts/site.zip"
DESCRIPTION = """[Board](/challenges/hearts/phases/main/leaderboard) [bad](//[) [odd](</a b>)
[Secrets](/api/v1/challenges/hearts/export) [Paper](https://example.org/paper) `<b>`"""


@pytest.fixture
def finished(site):
    organizer = site.person("the-organizer")
    settings = {"feedback": "per_case", "private_cases": CASES[4:], "description": DESCRIPTION}
    phase = site.phase(owner=organizer, **settings)
    enter(site, phase, alpha=[eroded(1)], beta=[masks(1)])
    for step in ("close", "reveal"):
        organizer.api.post(f"{phase.url}/{step}").raise_for_status()
    analyse(site)
    return organizer, phase


def test_the_saved_site_works_from_a_folder(finished, open_page, tmp_path, monkeypatch):
    monkeypatch.setattr("app.core.database.migrate", lambda: None)  # the tables are there
    saved = CliRunner().invoke(main, ["challenge", "save-site", "hearts", str(tmp_path / "site")])
    assert saved.exit_code == 0, saved.output
    files = {file.name: file.read_bytes() for file in (tmp_path / "site").iterdir()}
    archive = zipfile.ZipFile(io.BytesIO(finished[0].api.get(ADDRESS).content))
    assert {name: archive.read(name) for name in archive.namelist()} == files
    pages = "".join(content.decode() for name, content in files.items() if name.endswith(".html"))
    links = set(re.findall(r'(?:href|src)="([^"#]+)', pages))
    assert links - {"//[", "//%5B"} == {*files, "https://example.org/paper"}
    assert not re.search("<form|the-organizer|/submissions/", pages)
    assert not [name for name in files if "export" in name]

    page = open_page((tmp_path / "site").as_uri())
    page.goto((tmp_path / "site" / "index.html").as_uri())
    expect(page.get_by_text("<b>")).to_be_visible()
    page.get_by_role("link", name="Board", exact=True).click()
    expect(page.locator("tbody th")).to_have_text(["alpha", "beta"])
    expect(page.locator("tbody th").first).to_have_css("position", "sticky")
    expect(
        page.get_by_text(re.compile("^(Sign in|Submit)$")).locator("visible=true")
    ).to_have_count(0)
    page.get_by_role("link", name="Analysis").click()
    page.get_by_role("link", name="Soft Dice, LV").click()
    expect(page.get_by_text("The hardest cases: Soft Dice, LV")).to_be_visible()
    page.get_by_title("alpha against beta").get_by_role("link").click()
    expect(page.locator("svg circle")).to_have_count(2)


def test_a_site_is_saved_only_when_it_is_public_and_analysed(site):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer)
    site.submit(site.person("a"), phase)
    assert "still analysing" in organizer.api.get(ADDRESS).text
    analyse(site)
    organizer.api.patch("/challenges/hearts", json={"members_only": True})
    assert "no public pages" in organizer.api.get(ADDRESS).text


def test_rewriting_a_page_keeps_text_as_text():
    html = '<p title="a &amp; b">&lt;script&gt;</p><a href="?b=1&amp;a=2#x" title="&quot;">c</a>'
    expected = html.replace(' href="?b=1&amp;a=2#x"', "").replace('">c', '" href="p.html#x">c')
    assert saved_page(html, "/p?z=1", {"/p?b=1&a=2": "p.html"}.get) == expected
