import ipaddress
import ssl
from datetime import timedelta

import pytest
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from app.core.mail import mail_settings
from app.core.orm import now
from tests.server.accounts.helpers import PASSWORD, bearer, refusal, sign_in, sign_up
from tests.services import HOST, wait_until

ADDRESS = "user-a@example.org"


def forgot(site, address=ADDRESS, **options):
    return site.api.post("/forgot-password", json={"email": address}, **options)


def test_taking_part_needs_the_verified_address(site, mailbox):
    phase = site.phase()
    sign_up(site, "user-a")
    token = bearer(sign_in(site, "user-a").json()["token"])
    upload = site.api.post(f"{phase.url}/submissions", content=b"zip", headers=token)
    assert refusal(upload) == (403, "email_unverified")
    team = f"{phase.challenge.url}/team"
    assert refusal(site.api.post(team, json={}, headers=token)) == (403, "email_unverified")

    code = mailbox.next_code(ADDRESS, "verify-email")
    site.browser.get("/verify-email", params={"code": code})  # As a mail scanner would.
    assert f"{ADDRESS} is verified" in site.browser.post("/verify-email", data={"code": code}).text
    assert site.api.post(team, json={}, headers=token).status_code == 201


def test_a_reset_link_ignores_the_host_header_and_shuts_out_everyone_else(site, mailbox):
    person = site.person("user-a", password=PASSWORD, email=ADDRESS)
    for _ in range(2):
        forgot(site, headers={"Host": "other.example.org", "X-Forwarded-Host": "other.example.org"})
    code, spare = (mailbox.next_code(ADDRESS, "reset-password") for _ in range(2))

    too_short = site.browser.post("/reset-password", data={"code": code, "password": "short"})
    assert "at least 8" in too_short.text
    site.browser.post("/reset-password", data={"code": code, "password": "a new password"})
    assert site.browser.get("https://testserver/account").status_code == 200
    assert person.browser.get("/account").status_code == 303
    assert person.api.get("/account").status_code == 401
    again = site.api.post("/reset-password", json={"code": spare, "password": PASSWORD})
    assert refusal(again) == (422, "bad_link")


def test_nobody_learns_whose_address_has_an_account(site, mailbox):
    site.person("user-a", email=ADDRESS)
    for address in ("nobody@example.org", ADDRESS):
        assert [forgot(site, address).status_code for _ in range(4)] == [204, 204, 204, 429]
    for _ in range(3):
        mailbox.next_code(ADDRESS, "reset-password")
    assert sign_up(site, "user-b", ADDRESS).status_code == 201
    code = mailbox.next_code(ADDRESS, "verify-email")
    assert refusal(site.api.post("/verify-email", json={"code": code})) == (409, "email_taken")


def test_a_link_verifies_only_the_address_that_it_went_to(site, mailbox):
    person = site.person("user-a", password=PASSWORD, email=ADDRESS)
    unconfirmed = person.api.put("/account/email", json={"email": "own@example.org"})
    assert refusal(unconfirmed) == (403, "wrong_password")
    codes = []
    for address in ("own@example.org", "other@example.org"):
        person.api.put("/account/email", json={"email": address, "password": PASSWORD})
        codes.append(mailbox.next_code(address, "verify-email"))
    assert refusal(site.api.post("/verify-email", json={"code": codes[0]})) == (422, "bad_link")
    assert person.api.get("/account").json()["email"] == ADDRESS
    site.api.post("/verify-email", json={"code": codes[1]})
    assert person.api.get("/account").json()["email"] == "other@example.org"


def test_invitations_and_decisions_are_mailed_as_plain_text(site, mailbox):
    organizer, first = site.person("organizer"), site.person("user-a", email=ADDRESS)
    site.person("user-b", email="user-b@example.org")
    url = site.phase(owner=organizer, registration="approval").challenge.url
    team = first.api.post(f"{url}/team", json={"name": "R&D <1>"}).json()
    first.api.post(f"{url}/team/invitations", json={"user": "user-b"})
    assert 'join the team "R&D <1>"' in mailbox.next_text("user-b@example.org")
    decision = {"status": "declined", "reason": "Name your université."}
    organizer.api.put(f"{url}/teams/{team['id']}/status", json=decision)
    assert "Name your université." in mailbox.next_text(ADDRESS)


@pytest.fixture
def certificate(tmp_path):
    """A file with a key and its self-signed certificate for the loopback address."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=loopback")
    validity = now() - timedelta(hours=1), now() + timedelta(hours=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *validity)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path / "loopback.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(private + signed.public_bytes(pem))
    return path


@pytest.mark.parametrize("security", ["starttls", "tls"])
@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_mail_goes_only_to_a_server_with_a_trusted_certificate(
    site, smtp, configure, certificate, security, monkeypatch, caplog
):
    tls, logins = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    tls.load_cert_chain(certificate)

    def log_in(_server, _session, _envelope, _mechanism, credentials):
        logins.append(tuple(credentials))
        return AuthResult(success=True)

    context = {"tls_context" if security == "starttls" else "ssl_context": tls}
    mailbox = smtp(security, authenticator=log_in, auth_require_tls=False, **context)
    configure(smtp_user="site", smtp_password="its password")
    site.person("user-a", email=ADDRESS)
    forgot(site)
    wait_until(lambda: "CERTIFICATE_VERIFY_FAILED" in caplog.text, "the refusal")
    assert logins == []

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    forgot(site)
    assert mailbox.next_code(ADDRESS, "reset-password")
    assert logins == [(b"site", b"its password")]


@pytest.mark.parametrize("lacking", ["LOGIN", "PLAIN"])
@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_a_password_need_not_be_ascii(site, smtp, configure, lacking):
    def log_in(_server, _session, _envelope, _mechanism, credentials):
        return AuthResult(success=tuple(credentials) == (b"site", "clé secrète".encode()))

    options = {"auth_required": True, "auth_require_tls": False}
    with pytest.warns(UserWarning, match="not requiring TLS"):
        mailbox = smtp(authenticator=log_in, auth_exclude_mechanism=[lacking], **options)
    configure(smtp_user="site", smtp_password="clé secrète")
    site.person("user-a", email=ADDRESS)
    forgot(site)
    assert mailbox.next_code(ADDRESS, "reset-password")


@pytest.mark.parametrize(("security", "port"), [("starttls", 587), ("tls", 465)])
def test_the_port_follows_the_security(app, configure, security, port):
    configure(smtp_security=security)
    assert mail_settings().smtp_port == port


def test_mail_without_a_public_address_stops_the_start(app, configure):
    configure(smtp_host=HOST, mail_from="segboard@example.org")
    with pytest.raises(ValueError, match="SEGBOARD_PUBLIC_URL"):
        mail_settings()
