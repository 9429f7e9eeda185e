"""From an archive of masks to an open phase."""

import html
import random
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from app.core.storage import storage
from app.setup.patients import patients, private_cases
from tests.server.site import archive, masks, write_folder
from tests.server.test_boards_in_browser import assert_accessible

PHASE = "/challenges/hearts/phases/main"
FRAMES = [f"patient{number}_frame{frame}" for number in range(10) for frame in ("01", "09")]


class Wizard:
    """Sends the setup page's form as a browser without scripts does."""

    def __init__(self, site):
        self.site, self.owner = site, site.person("owner", may_create_challenges=True)
        created = self.owner.browser.post("/new-challenge", data={"slug": "hearts"})
        assert created.headers["Location"] == f"{PHASE}/setup"

    def upload(self, content):
        files = {"file": ("masks.zip", content)}
        self.owner.browser.post(f"{PHASE}/versions", data={"inspect": "true"}, files=files)
        self.site.work()

    def page(self):
        return self.owner.browser.get(f"{PHASE}/setup").text

    def text(self):
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", self.page())).split())

    def fields(self):
        form, found = self.page().partition('id="setup"')[2], {}
        for tag in re.findall(r"<input [^>]*>", form):
            given = dict(re.findall(r'([\w-]+)="([^"]*)"', tag))
            if given.get("type") not in ("checkbox", "radio") or " checked" in tag:
                found[given["name"]] = given.get("value", "")
        found |= re.findall(r'<textarea [^>]*name="(\w+)"[^>]*>(.*?)</textarea>', form, re.DOTALL)
        return {name: html.unescape(value) for name, value in found.items()}

    def send(self, changes=(), fields=None):
        form = (fields or self.fields()) | dict(changes)
        sent = {name: value for name, value in form.items() if value is not None}
        return self.owner.browser.post(f"{PHASE}/setup", data=sent)

    def version(self):
        self.site.work()
        (listed,) = self.owner.api.get(f"{PHASE}/versions").json()["items"]
        return self.owner.api.get(f"{PHASE}/versions/{listed['number']}").json()


@pytest.fixture
def wizard(site):
    wizard = Wizard(site)
    wizard.upload(archive(masks(cases=FRAMES)))
    return wizard


def test_the_defaults_open_a_phase_with_whole_patients_in_private(wizard):
    assert "20 cases of 10 patients, with 3 labels" in wizard.text()
    assert wizard.owner.api.get(f"{PHASE}/survey").json()["presets"][0] == "acdc"
    assert 'metrics = ["dice"]' in wizard.fields()["protocol"]
    assert wizard.owner.api.get(PHASE).json()["state"] == "upcoming"
    fields, shown = wizard.fields(), wizard.text()
    first, second = (wizard.send({"open": "true"}, fields) for _ in range(2))
    assert first.headers["Location"] == second.headers["Location"] == f"{PHASE}/versions/1"
    version = wizard.version()
    private = version["scoring"]["private_cases"]
    assert (version["status"], version["public_count"], len(private)) == ("live", 14, 6)
    assert len({case.partition("_")[0] for case in private}) == 3
    assert all(case in shown.partition("Private cases: 6")[2] for case in private)
    assert version["scoring"]["protocol"].strip() == fields["protocol"].strip()
    assert wizard.send({"open": "true", "rules": "acdc"}, fields).status_code == 409


def test_the_sample_is_the_score_of_a_moved_mask(wizard):
    wizard.send({"name-3": "cavity", "group-1-name": "left heart", "group-1-of": "2, 3"})
    assert "is being scored" in wizard.text()
    wizard.site.work()
    case = re.search(r"the scores of (\S+)", text := wizard.text())[1]
    mask = masks(cases=FRAMES)[case]
    for region, inside in (("cavity", mask == 3), ("left heart", mask >= 2)):
        dice = (inside[2:] & inside[:-2]).sum() * 2 / (inside.sum() + inside[:-2].sum())
        assert f"{region}{dice:.3f}" in text.replace(f"{region} ", region)


def test_mistakes_are_named_by_their_fields_and_open_nothing(wizard):
    fields = wizard.fields()
    for changes, said in [
        ({"name-1": "a", "name-2": "A"}, "Name of label 2: “A” is taken"),
        ({"name-1": "a/b"}, "Name of label 1: use letters"),
        ({"group-2-name": "x", "group-2-of": "7"}, "Labels of combined region 2: give some of"),
        ({"tolerance": "1,5"}, "Tolerance of NSD (mm): must be a number."),
        ({"rank-hd95": "true"}, "Ranking: Dice and HD95 are better in opposite directions"),
        ({"rank-dice": None}, "for at least one metric"),
        ({"private_share": "100"}, "Private share of the patients (%): must be at most 99."),
        ({"private_cases": "nobody"}, "Private cases: no mask belongs to nobody."),
        ({"rules": "(other)", "other": "kits19"}, "the masks also hold the label 3."),
        ({"protocol": "name = x"}, "The rules as TOML: this is not valid TOML"),
    ]:
        answer = wizard.send(changes | {"open": "true"}, fields)
        assert answer.headers["Location"] == f"{PHASE}/setup#check"
        assert said in wizard.text()
    assert wizard.fields()["protocol"] == "name = x"
    assert wizard.version()["status"] == "waiting"


def test_a_preset_stays_a_preset_until_its_text_is_edited(wizard):
    wizard.send({"rules": "acdc"})
    edited = wizard.fields()["protocol"].replace("dice = {}", "dice = {}\niou = {}")
    wizard.send({"protocol": edited})
    assert "IoU: The overlap" in wizard.text()
    wizard.send({"rules": "acdc", "private_cases": "patient1_frame01.nii.gz\npatient1_frame09"})
    wizard.send({"open": "true"})
    scoring = wizard.version()["scoring"]
    assert (scoring["protocol"], scoring["private_cases"]) == ("acdc", FRAMES[2:4])


def test_other_masks_replace_the_first_and_outdate_its_page(wizard):
    fields = wizard.fields()
    wizard.upload(b"not an archive")
    assert "These masks cannot be used" in wizard.text()
    wizard.upload(archive({"a": np.full((4, 4, 4), 9, np.uint8)}))
    assert "1 case, with 1 label: 9." in wizard.text()
    assert len(list(storage().files("sources"))) == 1
    assert wizard.send({"open": "true"}, fields).status_code == 409
    # The protocol by which the masks were read is no choice of the organizer's.
    assert wizard.owner.api.post(f"{PHASE}/versions", files={"reason": (None, "x")}).is_error
    assert wizard.owner.api.delete(PHASE).is_success
    assert not list(storage().files("sources"))


def test_a_private_share_keeps_patients_whole_and_leaves_one_public():
    draw = random.Random(0)
    for _ in range(200):
        count, share = draw.randint(1, 40), draw.randint(0, 99)
        cases = [f"p{n}_{end}" for n in range(count) for end in ("ED", "ES")]
        private = private_cases(patients(cases), share, str(draw.random()))
        hidden = {case[:-3] for case in private}
        assert len(private) == 2 * len(hidden) < len(cases)
        assert abs(len(hidden) - count * share / 100) <= 1
        assert bool(hidden) == bool(share and count > 1)


def test_a_newcomer_goes_from_a_folder_to_a_published_phase(site, live, open_page, tmp_path):
    page = open_page(live, Wizard(site).owner)
    page.goto("/challenges/hearts")
    expect(page.locator("#publishing")).to_contain_text("Main phase has no reference masks.")
    page.get_by_role("link", name="Load the reference masks").click()
    folder = write_folder(tmp_path / ("Genève " * 20).strip(), masks())
    page.get_by_label("Or a folder of them").set_input_files(folder)
    page.get_by_role("button", name="Upload and read").click()
    page.locator("#progress").wait_for()
    site.work()
    page.get_by_label("Name of label 1").fill("wall")
    page.get_by_label("Rank by NSD").check()
    toml = page.get_by_label("The rules as TOML")
    expect(page.locator("#preview")).to_contain_text("by their mean Dice and NSD", timeout=30_000)
    toml.fill(toml.input_value().replace("tolerance = 1.0", "tolerance = 2.5"))
    expect(page.locator("#preview")).to_contain_text("the tolerance is 2.5 mm", timeout=30_000)
    site.work()
    page.locator("#sample").get_by_text("wall").wait_for()
    assert_accessible(page)
    page.get_by_role("button", name="Open the phase").click()
    page.locator("#progress").wait_for()
    site.work()
    page.get_by_role("button", name="Publish anyway").click()
    page.wait_for_url("**/challenges/hearts")
    overview = site.browser.get(PHASE).text
    for said in ("1 (wall)", "the tolerance is 2.5 mm", "4 public and 2 private"):
        assert said in overview
