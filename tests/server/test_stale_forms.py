"""A page that was open while something changed never undoes that change."""

from html.parser import HTMLParser

import pytest

from tests.server.site import archive, masks

CHALLENGE = "/challenges/hearts"


class Forms(HTMLParser):
    """What a browser would send from each of a page's forms, untouched."""

    def __init__(self, html):
        super().__init__()
        self.forms, self.open = [], None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.fields = {}
            self.forms.append((given.get("action"), self.fields))
        elif tag == "input" and given["type"] != "file":
            if given["type"] != "checkbox" or "checked" in given:
                self.fields[given["name"]] = given.get("value", "")
        elif tag == "textarea":
            self.open, self.fields[given["name"]] = given["name"], ""
        elif tag == "select":
            self.select = given["name"]
        elif tag == "option" and ("selected" in given or self.select not in self.fields):
            self.fields[self.select] = given["value"]

    def handle_data(self, data):
        if self.open:
            self.fields[self.open] += data.replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self.open = None


def opened(person, page, action=None):
    """Open a page now, and return a function that sends one of its forms later."""
    forms = Forms(person.browser.get(page).text).forms
    url, fields = next(form for form in forms if (form[0] or "").endswith(action or page))

    def send(file=None, **typed):
        data = {name: value for name, value in (fields | typed).items() if value is not None}
        if not url.endswith("/versions"):
            return person.browser.post(url, data=data)
        parts = {name: (None, value) for name, value in data.items()}
        return person.browser.post(url, files=parts | ({"file": file} if file else {}))

    return send


@pytest.fixture
def owner(site):
    return site.person("organizer", may_create_challenges=True)


def test_saving_one_setting_leaves_the_others_as_they_have_become(site, owner):
    phase = site.phase(owner=owner, is_draft=True, members_only=True, description="a\nb")
    challenge_form = opened(owner, f"{CHALLENGE}/manage")
    phase_form = opened(owner, f"{phase.url}/settings")
    owner.api.patch(CHALLENGE, json={"is_draft": False, "description": "c"})
    closed = owner.api.post(f"{phase.url}/close").json()
    for _double_click in range(2):
        assert challenge_form(summary="New", members_only=None).status_code == 303
        assert phase_form(daily_quota="").status_code == 303
    saved = owner.api.get(CHALLENGE).json()
    names = ("summary", "members_only", "is_draft", "description")
    assert [saved[name] for name in names] == ["New", False, False, "c"]
    assert owner.api.get(phase.url).json() == closed | {"daily_quota": None}


def test_a_field_that_both_changed_is_refused_until_the_page_is_opened_again(site, owner):
    site.phase(owner=owner)
    save = opened(owner, f"{CHALLENGE}/manage")
    owner.api.patch(CHALLENGE, json={"title": "Theirs"})
    answer = save(title="Mine")
    assert (answer.status_code, "since you opened" in answer.text) == (409, True)
    url, refilled = Forms(answer.text).forms[1]
    assert refilled["title"] == "Mine"
    assert owner.browser.post(url, data=refilled).status_code == 409
    assert opened(owner, f"{CHALLENGE}/manage")(title="Mine").status_code == 303


def test_the_reference_form_keeps_a_later_protocol(site, owner):
    phase = site.phase(owner=owner)
    save = opened(owner, f"{phase.url}/versions")
    later = {"protocol": (None, "acdc"), "private_cases": (None, "case_01")}
    owner.api.post(f"{phase.url}/versions", files=later)
    site.work()
    assert save(preset="kits23").status_code == 409
    assert save(("masks.zip", archive(masks(1)))).status_code == 303
    scoring = owner.api.get(f"{phase.url}/versions/3").json()["scoring"]
    assert (scoring["protocol"], scoring["private_cases"]) == ("acdc", ["case_01"])


def test_another_preset_does_not_inherit_the_crop(site, owner):
    phase = site.phase(owner=owner, crop="20")
    opened(owner, f"{phase.url}/versions")(preset="acdc")
    scoring = owner.api.get(f"{phase.url}/versions/2").json()["scoring"]
    assert (scoring["protocol"], scoring["crop"]) == ("acdc", None)


def test_the_definition_a_text_page_and_the_retention_keep_later_changes(site, owner):
    site.phase(owner=owner)
    page = f"{CHALLENGE}/pages/rules"
    owner.api.put(page, json={"title": "Rules", "body": "Old"})
    definition = opened(owner, f"{CHALLENGE}/manage/definition")
    text_page = opened(owner, f"{CHALLENGE}/manage/pages?edit=rules")
    retention = opened(owner, f"{CHALLENGE}/manage/results")
    owner.api.put(page, json={"title": "Rules", "body": "New"})
    owner.api.put(f"{CHALLENGE}/retention", json={"days": 9, "confirm": True})
    assert definition().status_code == 303
    assert definition(definition='slug = "hearts"').status_code == 409
    assert text_page(title="Laws").status_code == retention().status_code == 303
    assert owner.api.get(page).json() == {"slug": "rules", "title": "Laws", "body": "New"}
    assert owner.api.get(CHALLENGE).json()["retention_days"] == 9
    owner.api.delete(page)
    assert text_page(title="Back").status_code == 404


def test_a_teams_forms_keep_later_changes(site, owner):
    site.phase(owner=owner, registration="approval", terms="First")
    member = site.person("user-a")
    member.api.post(f"{CHALLENGE}/team", json={"name": "A", "accept_terms": True})
    owner.api.patch(CHALLENGE, json={"terms": "Second"})
    own, accept = (opened(member, f"{CHALLENGE}/team", end) for end in ("/edit", "/terms"))
    register = opened(site.person("user-b"), f"{CHALLENGE}/team")
    theirs, approve = (opened(owner, f"{CHALLENGE}/teams", end) for end in ("/edit", "/status"))
    assert own(name="B").status_code == theirs(affiliation="Lab").status_code == 303
    owner.api.patch(CHALLENGE, json={"terms": "Third"})
    owner.api.put(f"{CHALLENGE}/teams/1/status", json={"status": "declined"})
    for stale in (accept(), approve(), register(accept_terms="true")):
        assert stale.status_code == 409
    team = member.api.get(f"{CHALLENGE}/team").json()
    assert (team["name"], team["affiliation"], team["status"]) == ("B", "Lab", "declined")


def test_a_challenge_from_a_pasted_definition_starts_as_a_draft(site, owner):
    owner.browser.post("/new-challenge", data={"definition": 'slug = "copy"\nis_draft = false'})
    assert owner.api.get("/challenges/copy").json()["is_draft"]
    assert site.api.get("/challenges/copy").status_code == 404


def test_a_button_never_reaches_the_row_that_replaced_its_own(site, owner):
    phase = site.phase(owner=owner)
    a, b, guest = map(site.person, ("user-a", "user-b", "guest"))
    for captain in (a, b):
        captain.api.post(f"{CHALLENGE}/team", json={})
    link = {"title": (None, "Scans"), "link": (None, "https://example.org/")}

    def make_rows(captain):
        captain.api.post(f"{CHALLENGE}/team/invitations", json={"user": "guest"})
        owner.api.post(f"{phase.url}/downloads", files=link)
        guest.api.post("/account/tokens", json={"name": "cluster"})

    make_rows(a)
    join = opened(guest, f"{CHALLENGE}/team", "/accept")
    remove, revoke = opened(owner, phase.url, "/delete"), opened(guest, "/account", "/revoke")
    decline = opened(owner, f"{CHALLENGE}/teams", "/2/status")
    a.api.delete(f"{CHALLENGE}/invitations/1")
    assert remove().status_code == revoke().status_code == 303
    b.api.post(f"{CHALLENGE}/team/leave")
    b.api.post(f"{CHALLENGE}/team", json={"name": "Another"})
    make_rows(b)
    assert [send().status_code for send in (join, remove, revoke)] == [404] * 3
    assert decline().status_code in (404, 409)  # only SQLite gives the new team the same number


def test_a_stale_restore_button_keeps_a_later_disqualification(site, owner):
    url = site.submit(site.person("team-a"), site.phase(owner=owner))["url"]
    owner.api.post(f"{url}/disqualify", json={"reason": "First"})
    restore = opened(owner, url, "/restore")
    assert restore().status_code == restore().status_code == 303
    owner.api.post(f"{url}/disqualify", json={"reason": "Second"})
    assert restore().status_code == 409


def test_a_browser_sends_untouched_times_and_texts_back_as_untouched(site, owner, live, open_page):
    times = {"opens_at": "2001-01-01T10:00:00Z", "closes_at": "2100-01-01T10:20:30.5Z"}
    phase = site.phase(owner=owner, questions=["Commit", "Data"], **times)
    page = open_page(live, owner)
    page.goto(f"{phase.url}/settings")
    later = {"opens_at": None, "closes_at": "2099-01-01T00:00:00Z", "questions": []}
    owner.api.patch(phase.url, json=later)
    page.get_by_label("Decimals").fill("2")
    page.get_by_role("button", name="Save").dblclick()
    page.wait_for_url(f"**{phase.url}")
    assert owner.api.get(phase.url).json().items() >= (later | {"decimals": 2}).items()

    page.go_back()
    page.get_by_label("Decimals").fill("3")
    page.get_by_role("button", name="Save").click()
    page.wait_for_load_state()
    assert owner.api.get(phase.url).json().items() >= later.items()
