import json
from datetime import timedelta

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient
from sqlalchemy import func, select, update

from app.accounts import passwords, rate_limits
from app.accounts.models import BrowserSession, OneTimeLink
from app.accounts.sessions import delete_expired
from app.core.errors import TooMany
from app.core.orm import Base, now
from app.core.settings import forget_cached
from app.http.cookies import SESSION_COOKIE
from segboard.cli import main
from tests.server.accounts.helpers import PASSWORD, bearer, refusal, sign_in, sign_up
from tests.services import HOST, free_ports

OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}


def sign_in_on_page(site, **query):
    form = {"name": "user-a", "password": PASSWORD}
    return site.browser.post("/sign-in", data=form, params=query, headers=OWN_PAGE)


def test_signing_out_ends_the_session_on_the_server(site):
    site.person("user-a", password=PASSWORD)
    cookie = sign_in_on_page(site).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert "Secure" not in cookie
    secret = site.browser.cookies[SESSION_COOKIE]
    assert site.browser.get("/account").status_code == 200

    site.browser.post("/sign-out", headers=OWN_PAGE)
    site.browser.cookies.set(SESSION_COOKIE, secret)
    assert site.browser.get("/account").headers["location"] == "/sign-in?next=%2Faccount"


def test_the_cookie_is_secure_on_a_tls_site(site, configure):
    configure(public_url="https://segboard.example.org")
    site.person("user-a", password=PASSWORD)
    assert "Secure" in sign_in_on_page(site).headers["set-cookie"]


def test_sign_in_goes_on_only_to_this_site(site):
    site.person("user-a", password=PASSWORD)
    assert sign_in_on_page(site, next="/account?a=1").headers["location"] == "/account?a=1"
    for elsewhere in ("//example.org", "/\\example.org", "/\t/example.org", "https://example.org"):
        assert sign_in_on_page(site, next=elsewhere).headers["location"] == "/"


def test_no_secret_is_stored(site, db):
    person = site.person("user-a", password=PASSWORD)
    stored = str([db.execute(select(table)).all() for table in Base.metadata.sorted_tables])
    assert "$argon2id$" in stored
    for secret in (PASSWORD.strip(), person.token[4:], person.browser.cookies[SESSION_COOKIE]):
        assert secret not in stored


def test_a_wrong_password_and_an_unknown_name_answer_alike(site):
    site.person("user-a", password=PASSWORD, email="a@example.org")
    site.person("no-password")
    assert sign_in(site, "USER-A").status_code == sign_in(site, "A@example.org").status_code == 201
    attempts = [("user-a", PASSWORD.strip()), ("nobody", PASSWORD), ("no-password", "")]
    answers = [sign_in(site, *attempt) for attempt in attempts]
    assert {(answer.status_code, answer.text) for answer in answers} == {(401, answers[0].text)}


def test_guessing_is_limited_without_locking_the_owner_out(site):
    site.person("user-a", password=PASSWORD, email="a@example.org")
    for login in ["user-a", "A@example.org"] * 5:
        assert sign_in(site, login, "a guess").status_code == 401
    stopped = sign_in(site, "user-a")
    assert stopped.status_code == 429
    assert 0 < int(stopped.headers["Retry-After"]) <= 900
    assert sign_in_on_page(site).status_code == 429
    site.api = TestClient(site.app, site.api.base_url, client=("192.0.2.7", 1))
    assert sign_in(site, "user-a").status_code == 201


def test_guesses_spread_over_names_are_limited(site, monkeypatch):
    monkeypatch.setattr(passwords, "FAILURES", "3/hour")
    statuses = [sign_in(site, f"user-{number}").status_code for number in range(4)]
    assert statuses == [401, 401, 401, 429]


def test_processes_share_limits_through_redis(app, configure, redis_url):
    configure(broker_url=redis_url)
    rate_limits.spend("1/hour", "test")
    forget_cached()  # As another process, with a memory of its own.
    with pytest.raises(TooMany):
        rate_limits.spend("1/hour", "test")


def test_limits_hold_while_redis_is_away(app, configure):
    configure(broker_url=f"redis://{HOST}:{free_ports(1)[0]}")
    rate_limits.spend("1/hour", "test")
    with pytest.raises(TooMany):
        rate_limits.spend("1/hour", "test")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "same-origin"}, 201),
        ({"Origin": "http://testserver"}, 201),
        ({}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://testserver"}, 403),
        ({"Origin": "http://testserver.example.org"}, 403),
        ({"Origin": "http://testserver:8001"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_a_cookie_changes_things_only_from_our_own_pages(site, headers, status):
    site.api.cookies = site.person("user-a").browser.cookies
    answer = site.api.post("/account/tokens", json={"name": "new"}, headers=headers)
    assert answer.status_code == status


def test_another_site_cannot_sign_a_browser_in(site):
    site.person("user-a", password=PASSWORD)
    form = {"name": "user-a", "password": PASSWORD}
    answer = site.browser.post("/sign-in", data=form, headers={"Sec-Fetch-Site": "cross-site"})
    assert answer.status_code == 403
    assert not answer.cookies


@pytest.mark.parametrize("name", ["", "two words", "-dash", "a@b", "x" * 51, "a\u202eb", "<b>"])
def test_names_that_could_mislead_are_refused(site, name):
    assert refusal(sign_up(site, name, "a@example.org")) == (422, "bad_name")


def test_a_name_is_taken_in_any_case_or_form(site):
    assert sign_up(site, "Équipe", "a@example.org").status_code == 201
    assert refusal(sign_up(site, "e\u0301QUIPE", "b@example.org")) == (409, "name_taken")


def test_settings_close_sign_up_and_the_site(site, configure):
    person = site.person("user-a", password=PASSWORD)
    configure(sign_up=False, require_sign_in=True)
    assert refusal(sign_up(site, "user-b")) == (403, "sign_up_closed")
    assert site.api.get("/challenges").status_code == 401
    assert site.browser.get("/").headers["location"].startswith("/sign-in")
    assert site.browser.get("/api/openapi.json").status_code == 401
    for path in ("/sign-in", "/healthz", "/static/site.css", "/reset-password"):
        assert site.browser.get(path).status_code == 200
    assert person.api.get("/challenges").status_code == 200
    assert sign_in(site, "user-a").status_code == 201


def test_changing_the_password_signs_other_browsers_out(site):
    person = site.person("user-a", password=PASSWORD)
    change = {"password": "not the one", "new_password": "another one"}
    assert refusal(person.api.put("/account/password", json=change)) == (403, "wrong_password")
    change = {"password": PASSWORD, "new_password": "short"}
    assert refusal(person.api.put("/account/password", json=change)) == (422, "short_password")
    person.api.put("/account/password", json=change | {"new_password": "another one"})
    assert person.browser.get("/account").status_code == 303
    assert sign_in(site, "user-a").status_code == 401
    assert sign_in(site, "user-a", "another one").status_code == 201


def command(*arguments):
    result = CliRunner().invoke(main, ["user", *arguments, "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.fixture
def migrated(site, monkeypatch):
    """The site's tables were made without Alembic, which would try to make them again."""
    monkeypatch.setattr("app.core.database.migrate", lambda: None)


def code_of(link):
    return link.partition("?code=")[2]


def test_user_add_works_on_an_empty_folder(app, configure, tmp_path):
    configure(data_dir=tmp_path / "new", database_url=f"sqlite:///{tmp_path}/new/segboard.db")
    token = command("add", "organizer", "--organizer")["token"]
    account = TestClient(app).get("/api/v1/account", headers=bearer(token)).json()
    assert (account["name"], account["may_create_challenges"]) == ("organizer", True)
    assert command("add", "Organizer")["problems"][0]["code"] == "name_taken"
    assert CliRunner().invoke(main, ["user", "set", "organizer", "--no-organizer"]).exit_code == 0
    account = TestClient(app).get("/api/v1/account", headers=bearer(token)).json()
    assert not account["may_create_challenges"]


def test_the_operators_links_stand_in_for_mail(site, migrated):
    added = command("add", "user-a")
    first = {"code": code_of(added["password_link"]), "password": PASSWORD}
    assert site.api.post("/reset-password", json=first).status_code == 204
    assert site.api.get("/account", headers=bearer(added["token"])).status_code == 200
    assert refusal(site.api.post("/reset-password", json=first)) == (422, "bad_link")

    assert sign_up(site, "user-b").json()["email"] is None
    forgot = site.api.post("/forgot-password", json={"email": "user-b@example.org"})
    assert refusal(forgot) == (409, "no_mail")
    code = code_of(command("link", "user-b", "--verify")["link"])
    wrong_purpose = site.api.post("/reset-password", json={"code": code, "password": PASSWORD})
    assert refusal(wrong_purpose) == (422, "bad_link")
    site.api.post("/verify-email", json={"code": code})
    assert sign_in(site, "user-b@example.org").status_code == 201


def test_sessions_and_links_expire(site, db, migrated):
    person = site.person("user-a")
    code = code_of(command("link", "user-a")["link"])
    for table in (BrowserSession, OneTimeLink):
        db.execute(update(table).values(expires_at=now() - timedelta(seconds=1)))
    fresh = site.person("user-b")
    assert person.browser.get("/account").status_code == 303
    late = site.api.post("/reset-password", json={"code": code, "password": PASSWORD})
    assert refusal(late) == (422, "bad_link")
    delete_expired(db)
    db.commit()
    counts = [db.scalar(select(func.count()).select_from(t)) for t in (BrowserSession, OneTimeLink)]
    assert counts == [1, 0]
    assert fresh.browser.get("/account").status_code == 200
