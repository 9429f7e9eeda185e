import base64
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet

from tests.services import HOST, free_ports

CLIENT = "segboard", "its-secret"


class Provider(ThreadingHTTPServer):
    """Signs in whoever comes, as the person in `claims`."""

    def __init__(self):
        super().__init__((HOST, 0), Endpoints)
        self.issuer = f"http://{HOST}:{self.server_port}"
        self.key = self.signing_key = new_key()
        self.client_authentication = "client_secret_basic"
        self.user_info = None
        self.claims = {
            "sub": "1",
            "preferred_username": "user.a@example.org",
            "email": "a@example.org",
            "email_verified": True,
        }

    def authorize(self, url):
        """Where the browser is sent back to."""
        self.asked = dict(parse_qsl(urlsplit(url).query))
        return (
            f"{self.asked['redirect_uri']}?{urlencode({'code': 'c', 'state': self.asked['state']})}"
        )

    def token(self, authorization, form):
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        assert base64.urlsafe_b64encode(digest).decode().rstrip("=") == self.asked["code_challenge"]
        if self.client_authentication == "client_secret_post":
            client = form.get("client_id"), form.get("client_secret")
        else:
            client = tuple(base64.b64decode(authorization.split()[1]).decode().split(":"))
        if client != CLIENT:
            return {"error": "invalid_client"}
        assert (form["code"], form["redirect_uri"]) == ("c", self.asked["redirect_uri"])
        claims = {"iss": self.issuer, "aud": CLIENT[0], "nonce": self.asked["nonce"]}
        claims |= {"iat": int(time.time()), "exp": int(time.time()) + 600} | self.claims
        id_token = jwt.encode({"alg": "ES256", "kid": "1"}, claims, self.signing_key)
        return {"access_token": "a", "token_type": "Bearer", "id_token": id_token}


def new_key():
    return ECKey.generate_key(parameters={"kid": "1"})


class Endpoints(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server.issuer
        if self.path.startswith("/authorize"):
            self.answer({}, 302, Location=self.server.authorize(self.path))
        elif self.path == "/keys":
            self.answer(KeySet([self.server.key]).as_dict(private=False))
        elif self.path == "/user":
            assert self.headers["Authorization"] == "Bearer a"
            self.answer(self.server.user_info or {"sub": self.server.claims["sub"]})
        else:
            self.answer(
                {
                    "issuer": issuer,
                    "authorization_endpoint": f"{issuer}/authorize",
                    "token_endpoint": f"{issuer}/token",
                    "token_endpoint_auth_methods_supported": [self.server.client_authentication],
                    "userinfo_endpoint": f"{issuer}/user",
                    "jwks_uri": f"{issuer}/keys",
                    "id_token_signing_alg_values_supported": ["ES256"],
                }
            )

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.answer(self.server.token(self.headers["Authorization"], form))

    def answer(self, document, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


@pytest.fixture
def provider(app, configure):
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        configure(
            oidc_issuer=server.issuer,
            oidc_client_id=CLIENT[0],
            oidc_client_secret=CLIENT[1],
            public_url="http://testserver",
        )
        yield server
        server.shutdown()


def sign_in(browser, provider):
    there = browser.get("/sign-in/oidc?next=/account").headers["location"]
    return browser.get(provider.authorize(there))


def account(browser):
    return browser.get("/api/v1/account").json()


def test_an_identity_gets_one_account(site, provider, configure):
    assert sign_in(site.browser, provider).headers["location"] == "/account"
    first = account(site.browser)
    assert (first["name"], first["email"]) == ("user-a", "a@example.org")

    site.browser.cookies.clear()
    configure(sign_up=False)
    provider.claims["email"] = "changed@example.org"
    sign_in(site.browser, provider)
    assert account(site.browser) == first
    provider.claims["sub"] = "2"
    assert "Sign-up is closed" in sign_in(site.browser, provider).text


def test_an_address_or_a_name_never_opens_an_existing_account(site, provider):
    owner = site.person("user-a", email="a@example.org")
    assert sign_in(site.browser, provider).status_code == 409
    provider.claims["email_verified"] = False
    sign_in(site.browser, provider)
    assert account(site.browser)["id"] != owner.user.id
    assert account(site.browser)["email"] is None


@pytest.mark.parametrize(
    "claims",
    [{"nonce": "other"}, {"aud": "other"}, {"iss": "https://example.org"}, {"exp": 1}, None],
)
def test_a_token_for_anything_else_is_refused(site, provider, claims):
    if claims:
        provider.claims |= claims
    else:
        provider.signing_key = new_key()
    assert sign_in(site.browser, provider).status_code == 403
    assert site.browser.get("/api/v1/account").status_code == 401


def test_a_provider_that_tells_the_rest_only_when_asked(site, provider):
    """As ORCID: no user name, and the client's secret in the form."""
    provider.client_authentication = "client_secret_post"
    provider.claims = {"sub": "1", "given_name": "Given", "family_name": "Family"}
    provider.user_info = {
        "sub": "1",
        "name": None,
        "email": "b@example.org",
        "email_verified": True,
    }
    sign_in(site.browser, provider)
    assert account(site.browser).items() >= {("name", "Given-Family"), ("email", "b@example.org")}


@pytest.mark.parametrize(
    ("claims", "user_info"),
    [
        ({}, {"sub": "2", "email": "b@example.org", "email_verified": True}),
        ({"email_verified": True}, {"sub": "1", "email": "b@example.org"}),
        ({"email": "b@example.org"}, {"sub": "1", "email_verified": True}),
    ],
)
def test_an_address_counts_only_where_it_is_said_to_be_verified(site, provider, claims, user_info):
    provider.claims, provider.user_info = {"sub": "1", **claims}, user_info
    sign_in(site.browser, provider)
    assert account(site.browser)["email"] is None


def test_the_providers_error_is_shown(site, provider, configure):
    back = provider.authorize(site.browser.get("/sign-in/oidc").headers["location"])
    refusal = back.replace("code=c", "error=access_denied&error_description=<Not+assigned>")
    assert "access_denied: &lt;Not assigned&gt;" in site.browser.get(refusal).text
    # Or anyone could make a link that shows their own words on this site.
    assert "assigned" not in site.browser.get(refusal.replace("state=", "state=x")).text
    configure(oidc_client_secret="wrong")
    assert "invalid_client" in sign_in(site.browser, provider).text


def test_the_answer_counts_only_in_the_browser_that_asked(site, provider):
    back = provider.authorize(site.browser.get("/sign-in/oidc").headers["location"])
    site.browser.cookies.clear()
    assert site.browser.get(back).status_code == 403
    site.browser.get("/sign-in/oidc")
    assert site.browser.get(back).status_code == 403


def test_following_a_link_connects_nothing_to_the_signed_in_account(site, provider):
    person = site.person("someone")
    sign_in(person.browser, provider)
    site.db.refresh(person.user)
    assert person.user.oidc_subject is None


def test_a_provider_that_is_away_is_no_server_error(site, provider, configure):
    configure(oidc_issuer=f"http://{HOST}:{free_ports(1)[0]}")
    assert "did not answer" in site.browser.get("/sign-in/oidc").text


def test_connecting_an_account_in_a_browser(site, provider, configure, live, open_page):
    configure(public_url=live, oidc_label="the lab")
    page = open_page(live, site.person("someone", email="a@example.org"))
    page.goto("/account")
    page.get_by_role("button", name="Connect the lab").click()
    page.get_by_text("You can now sign in with the lab").wait_for()
    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("link", name="Sign in", exact=True).first.click()
    page.get_by_role("link", name="Sign in with the lab").click()
    page.get_by_role("link", name="someone").wait_for()
    assert page.request.get("/api/v1/account").json()["name"] == "someone"
