import gzip

from playwright.sync_api import expect

from tests.containers.engine import COPY_SCANS, saved_image
from tests.server.site import CASES, archive, masks


def test_an_organizer_opens_a_phase_and_a_team_reads_its_tryout_log(
    site, engine, live, open_page, tmp_path
):
    organizer, team = site.person("organizer"), site.person("team")
    phase = site.phase(owner=organizer, reference=masks(0, CASES[:2]))
    (tmp_path / "scans.zip").write_bytes(archive(masks(1, CASES[:2])))
    script = f"echo '<b>Reading</b>' inputs/*; {COPY_SCANS['flare']}"
    (tmp_path / "model.tar.gz").write_bytes(gzip.compress(saved_image(script), 1))

    page = open_page(live, organizer)
    page.goto(f"{phase.url}/containers")
    page.get_by_label("Interface", exact=True).select_option("flare")
    page.get_by_label("Try-out cases").fill("case_01")
    page.get_by_label("Memory").fill("plenty")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Memory")
    page.get_by_label("Memory").fill("2 GiB")
    page.get_by_role("button", name="Save").click()
    page.get_by_label("Scans", exact=True).set_input_files(tmp_path / "scans.zip")
    with page.expect_request(lambda request: request.method == "PATCH"):
        page.get_by_role("button", name="Load the scans").click()
    page.get_by_text("Checking scans.zip").wait_for()
    page.evaluate("""() => {
        const { text } = Response.prototype;
        Response.prototype.text = () => {
            Response.prototype.text = text;
            return Promise.reject(new TypeError("The answer was cut off."));
        };
    }""")
    page.get_by_label("Memory").fill("3 GiB")
    site.work()
    page.get_by_role("button", name="Reload").wait_for(timeout=15_000)
    expect(page.get_by_label("Memory")).to_have_value("3 GiB")
    page.get_by_role("button", name="Reload").click()
    page.get_by_text("Containers run on scans.zip: 2 cases").wait_for()

    page = open_page(live, team)
    page.goto(f"{phase.url}/submit")
    expect(page.locator("aside")).to_contain_text("/workspace/inputs/{id}_0000.nii.gz")
    expect(page.locator("aside")).to_contain_text("2 GiB")
    page.get_by_label("Image").set_input_files(tmp_path / "model.tar.gz")
    page.get_by_role("button", name="Upload and score").dblclick()
    page.get_by_text("Waiting to run, number 1 in the queue").wait_for()
    site.work()
    page.get_by_role("heading", name="Try-out runs").wait_for()
    expect(page.locator("pre.log")).to_have_text("<b>Reading</b> inputs/case_01_0000.nii.gz")
    assert "case_02" not in page.content()
    assert team.api.get(f"{phase.url}/submissions").json()["total"] == 1
