import base64
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.server.boards import analyse, ask, board, enter, eroded
from tests.server.site import CASES, archive, masks

# Which of four colours cover at least 0.5% of a screenshot. The crosshair is a lighter grey.
COUNT_COLOURS = """async (png) => {
  const image = await createImageBitmap(new Blob([Uint8Array.fromBase64(png)]));
  const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
  context.drawImage(image, 0, 0);
  const pixels = context.getImageData(0, 0, image.width, image.height).data;
  const counts = {blue: 0, orange: 0, yellow: 0, grey: 0};
  for (let at = 0; at < pixels.length; at += 4) {
    const [r, g, b] = pixels.slice(at, at + 3);
    if (b > r + 80) counts.blue++;
    else if (r > g + 50 && g > b + 30) counts.orange++;
    else if (g > b + 70) counts.yellow++;
    else if (r > 20 && r < 100 && r === g && g === b) counts.grey++;
  }
  return Object.keys(counts).filter((name) => counts[name] > pixels.length / 4 / 200);
}"""


def assert_accessible(page):
    for scheme, width in (("dark", 360), ("light", 1280)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for figure in page.locator("figure").all():
            assert figure.evaluate("figure => figure.scrollWidth <= figure.clientWidth")
        violations = Axe().run(page).response["violations"]
        assert [found for found in violations if found["impact"] in ("serious", "critical")] == []


@contextmanager
def a_worker_for_the_viewer(site, page):
    with page.expect_response(lambda answer: answer.status == 202):
        yield
    site.work()


@pytest.fixture
def contest(site):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer, feedback="per_case")
    sent = enter(site, phase, beta=[eroded(0)], gamma=[masks(1)], alpha=[eroded(2)])
    return organizer, phase, sent["gamma"][0]


def test_sorting_and_filtering_need_no_script(browser, live, contest):
    _, phase, _ = contest
    with browser.new_context(base_url=live, java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(f"{phase.url}/leaderboard")
        teams = page.locator("tbody th")
        expect(teams).to_have_text(["beta", "alpha", "gamma"])
        page.get_by_role("link", name="Team").click()
        expect(teams).to_have_text(["alpha", "beta", "gamma"])
        page.get_by_role("link", name="Team").press("Enter")
        expect(teams).to_have_text(["gamma", "beta", "alpha"])
        expect(page.locator("th[aria-sort=descending]")).to_have_text("Team")
        page.get_by_role("searchbox").fill("m")
        page.get_by_role("searchbox").press("Enter")
        expect(teams).to_have_text(["gamma"])


def test_from_the_leaderboard_to_a_pair_head_to_head(site, live, open_page, contest, tmp_path):
    organizer, phase, _ = contest
    page = open_page(live, organizer)
    page.goto(f"{phase.url}/analysis/data")
    table = tmp_path / "cases.csv"
    table.write_text("case;site\n" + "".join(f"{c};{'ab'[n % 2]}\n" for n, c in enumerate(CASES)))
    page.get_by_label("CSV file").set_input_files(table)
    page.get_by_role("button", name="Load the table").click()
    expect(page.get_by_text("a (3), b (3)")).to_be_visible()
    analyse(site)
    for tab in ("Leaderboard", "Analysis"):
        page.get_by_role("link", name=tab).click()
        page.wait_for_load_state()
        assert_accessible(page)
    expect(page.get_by_role("region", name="Soft Dice by site")).to_be_visible()

    page.get_by_title("beta against alpha").get_by_role("link").click()
    expect(page.get_by_role("heading", name="beta against alpha")).to_be_visible()
    expect(page.locator("svg circle")).to_have_count(len(CASES))
    expect(page.locator("dd", has_text="two-sided")).to_contain_text("0.0312")
    assert_accessible(page)
    with a_worker_for_the_viewer(site, page):
        page.locator("tbody a").first.click()
    expect(page.locator("[data-drawn] canvas")).to_be_visible(timeout=60_000)


def test_the_viewer_draws_errors_over_the_scan(site, live, open_page, contest):
    organizer, phase, sent = contest
    scan = np.random.default_rng(0).integers(0, 200, (24, 24, 12), np.int16)
    organizer.api.post(f"{phase.url}/scans", content=archive({"case_02": scan}))
    site.work()
    page = open_page(live, organizer)

    def colours():
        png = page.locator("[data-drawn] canvas").screenshot()
        return page.evaluate(COUNT_COLOURS, base64.b64encode(png).decode())

    with a_worker_for_the_viewer(site, page):
        answer = page.goto(f"/submissions/{sent}/viewer?case=case_01&region=MYO")
    assert "unsafe" not in answer.headers["content-security-policy"]
    assert colours() == ["blue", "orange", "yellow"]
    assert_accessible(page)
    with a_worker_for_the_viewer(site, page):
        page.goto(f"/submissions/{sent}/viewer?case=case_02&region=MYO")
    assert colours() == ["blue", "orange", "yellow", "grey"]
    page.get_by_label("Show over the scan").uncheck()
    assert colours() == ["grey"]


# The numbers that lie wholly within the page's width, once for each cell.
NUMBERS_IN_SIGHT = """() => [...document.querySelectorAll("td")]
  .filter((cell) => cell.getBoundingClientRect().right <= innerWidth && cell.checkVisibility())
  .map((cell) => cell.textContent)"""
A4_TEXT_WIDTH = 703  # 186 mm, in CSS pixels


def test_a_wide_ranking_fits_paper_and_a_phone(site, live, open_page):
    organizer, name = site.person("organizer"), "W" * 50
    organs = np.arange(16, dtype=np.uint8).repeat(256).reshape(16, 16, 16)
    phase = site.phase(owner=organizer, protocol="amos22", reference={"one": organs})
    random = np.random.default_rng(0)
    sent = enter(site, phase, **{name: [{"one": organs * (random.random(organs.shape) > 0.7)}]})
    sent |= enter(site, phase, exact=[{"one": organs}])
    summary = board(organizer, phase)["entries"][1]["summary"]
    numbers = Counter(f"{value:.4f}" for own in summary.values() for value in own.values())
    page = open_page(live, organizer)

    def assert_printed():
        page.emulate_media(media="print")
        page.set_viewport_size({"width": A4_TEXT_WIDTH, "height": 1000})
        assert Counter(page.evaluate(NUMBERS_IN_SIGHT)) >= numbers
        assert page.evaluate("document.documentElement.scrollWidth") <= A4_TEXT_WIDTH

    page.set_content(ask(organizer, phase, "report").text)
    assert_printed()
    page.goto(f"{phase.url}/leaderboard")
    assert_printed()

    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 360, "height": 1000})
    page.get_by_role("region", name="Ranking").evaluate("table => table.scrollLeft = 1e4")
    expect(page.get_by_role("rowheader", name="exact")).to_be_in_viewport(ratio=0.9)
    [a], [b] = sent.values()
    for address in ("leaderboard", "analysis", f"analysis/head-to-head?a={a}&b={b}", "submissions"):
        page.goto(f"{phase.url}/{address}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
    listed = page.get_by_role("region", name="Submissions")
    assert listed.evaluate("table => table.scrollWidth <= table.clientWidth")
