import csv

from playwright.sync_api import expect

from tests.server.site import CASES, archive, masks

expect.set_options(timeout=30_000)


def choose(page, label, content):
    file = {"name": "masks.zip", "mimeType": "application/zip", "buffer": content}
    page.get_by_label(label, exact=True).set_input_files(file)


def click(page, name):
    page.get_by_role("link", name=name, exact=True).or_(
        page.get_by_role("button", name=name, exact=True)
    ).first.click()


def test_a_challenge_from_opening_day_to_the_export(site, live, open_page):
    organizer = open_page(live, site.person("organizer", may_create_challenges=True))
    participant = open_page(live)
    phase = "/challenges/hearts/phases/main"

    def work_until(page, text):
        """The page has to notice by itself that the work is done."""
        expect(page.locator("#progress")).to_be_visible()
        site.work()
        expect(page.locator("main")).to_contain_text(text)

    def submit(by_case, outcome):
        participant.goto(f"{phase}/submit")
        choose(participant, "Predictions", archive(by_case))
        click(participant, "Upload and score")
        work_until(participant, outcome)

    # Create.
    organizer.goto("/")
    click(organizer, "New challenge")
    organizer.get_by_label("Title").fill("Hearts")
    organizer.get_by_label("Short name").fill("hearts")
    click(organizer, "Create draft")
    click(organizer, "give it together with the masks")
    choose(organizer, "Reference masks", archive(masks(0)))
    organizer.get_by_label("Private cases").fill("\n".join(CASES[4:]))
    click(organizer, "Upload and check")
    expect(organizer.get_by_role("alert")).to_contain_text("one of the presets")
    organizer.get_by_label("Protocol", exact=True).select_option("iac-acdc")
    click(organizer, "Upload and check")
    work_until(organizer, "4 public and 2 private")
    organizer.goto("/challenges/hearts/manage")
    organizer.get_by_label("Registration").select_option("approval")
    organizer.get_by_label("Terms").fill("For **research** only.")
    click(organizer, "Save")
    assert participant.goto("/challenges/hearts").status == 404
    click(organizer, "Publish anyway")
    expect(organizer.get_by_text("Before you publish")).to_be_hidden()

    # Register, and approve.
    participant.goto("/challenges/hearts")
    click(participant, "Take part")
    click(participant, "Create an account")
    participant.get_by_label("Name").fill("participant")
    participant.get_by_label("Email").fill("participant@example.org")
    participant.get_by_label("Password").fill("a long enough phrase")
    click(participant, "Create account")
    participant.get_by_label("Team name").fill("team-a")
    participant.get_by_label("I accept the terms").check()
    click(participant, "Register")
    expect(participant.locator("main")).to_contain_text("yet to approve")
    click(organizer, "Teams")
    click(organizer, "Approve")
    expect(organizer.locator(".badge.approved")).to_be_visible()

    # Be rejected, and fix it.
    submit(masks(1, CASES[:5]), "case_06")
    expect(participant.locator(".badge.rejected")).to_be_visible()
    submit(masks(1), "Mean over the 4 public cases")
    expect(participant.locator("main")).not_to_contain_text("1.0000")
    click(participant, "Make this the final entry")
    expect(participant.locator("main")).to_contain_text("This is the entry that counts")

    # Close, and correct the reference.
    organizer.goto(phase)
    organizer.get_by_text("Close it now").click()
    click(organizer, "Close the phase")
    expect(organizer.locator(".badge.closed")).to_be_visible()
    participant.goto(f"{phase}/submit")
    expect(participant.locator("main")).to_contain_text("This phase closed")
    click(organizer, "Reference")
    choose(organizer, "Reference masks", archive(masks(1)))
    click(organizer, "Make the new version")
    work_until(organizer, "Submissions are scored against this version")
    participant.goto("/submissions/2")
    expect(participant.get_by_role("region", name="Each region")).to_contain_text("1.0000")
    expect(participant.locator("main")).not_to_contain_text("private cases")

    # Reveal, and export.
    organizer.goto(phase)
    organizer.get_by_text("Reveal the final results").click()
    click(organizer, "Reveal")
    expect(organizer.locator("main")).to_contain_text("were revealed")
    participant.goto(phase)
    click(participant, "final results")
    expect(participant.get_by_role("row", name="team-a").first).to_contain_text("1.0000")
    organizer.goto("/challenges/hearts/manage/results")
    with organizer.expect_download() as download:
        click(organizer, "All results as CSV")
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    live_cases = [row for row in rows if row["version_status"] == "live" and row["case"]]
    assert {row["case"]: row["dice/mean"] for row in live_cases} == dict.fromkeys(CASES, "1.0")
