from datetime import timedelta

from playwright.sync_api import expect

from app.core.orm import now
from app.submissions.models import Submission


def use_the_only_slot(site, person, sent_at):
    phase = site.phase(daily_quota=1)
    site.db.get(Submission, site.upload(person, phase).json()["id"]).created_at = sent_at
    site.db.commit()
    return phase


def test_the_slot_is_free_at_the_minute_that_is_named(site):
    person, sent_at = site.person("user-a"), now().replace(second=40)
    phase = use_the_only_slot(site, person, sent_at)
    named = f"{sent_at + timedelta(days=1, minutes=1):%Y-%m-%d %H:%M} UTC"
    assert named in site.upload(person, phase).text
    assert named in person.browser.get(f"{phase.url}/submit").text


def test_the_upload_button_is_off_until_the_next_slot(site, live, open_page):
    person = site.person("user-a")
    phase = use_the_only_slot(site, person, now() - timedelta(hours=23))
    page = open_page(live, person)
    page.clock.install()
    page.goto(f"{phase.url}/submit")
    expect(page.locator("#send")).to_be_disabled()
    page.clock.fast_forward("01:02:00")
    expect(page.locator("#send")).to_be_enabled()
