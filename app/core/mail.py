"""Sending mail over SMTP."""

import logging
import smtplib
import ssl
from base64 import b64encode
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, model_validator
from sqlalchemy.orm import Session

from app.core.database import after_commit
from app.core.settings import EnvironmentSettings, cached, settings
from app.core.templates import environment

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30
BULK_COPIES = 20
SMTP_GO_ON, SMTP_LOGGED_IN = 334, 235

# Not a stored job, which would put one-time links in the database. Not in the request either,
# whose duration would then tell which addresses have an account.
_outbox = ThreadPoolExecutor(max_workers=2, thread_name_prefix="mail")
# Thousands of copies of an announcement must not hold up a link that someone is waiting for.
_bulk_outbox = ThreadPoolExecutor(max_workers=1, thread_name_prefix="bulk-mail")
_plain_text = environment.overlay(autoescape=False)


class MailSettings(EnvironmentSettings):
    smtp_host: str = ""
    smtp_security: Literal["starttls", "tls", "none"] = "starttls"
    smtp_port: int = Field(
        default_factory=lambda given: 465 if given["smtp_security"] == "tls" else 587
    )
    smtp_user: str = ""
    smtp_password: SecretStr = SecretStr("")
    mail_from: str = ""

    @model_validator(mode="after")
    def _require_what_belongs_together(self) -> Self:
        # A request's Host header is the caller's to choose, so no link is ever built from it.
        if self.smtp_host and not settings().public_url:
            raise ValueError("Mail needs SEGBOARD_PUBLIC_URL for its links.")
        if self.smtp_host and not self.mail_from:
            raise ValueError("SEGBOARD_SMTP_HOST needs SEGBOARD_MAIL_FROM, the sender's address.")
        return self


@cached
def mail_settings() -> MailSettings:
    return MailSettings()


def sends_mail() -> bool:
    return bool(mail_settings().smtp_host)


@dataclass(frozen=True)
class _Mail:
    subject: str
    text: str

    def to(self, address: str) -> EmailMessage:
        message = EmailMessage()
        message["From"] = mail_settings().mail_from
        message["To"] = address
        # After `=?`, a header's text is decoded, and could then hold a line break.
        message["Subject"] = " ".join(self.subject.replace("=?", "= ?").split())
        message["Date"] = formatdate()
        message["Message-ID"] = make_msgid(domain=urlsplit(settings().public_url).hostname)
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(self.text, cte="quoted-printable")
        return message


def send_mail(
    db: Session, readers: Iterable[str | None], subject: str, template: str, **context: object
) -> None:
    """Send templates/mail/TEMPLATE.txt after the commit, if this server sends mail.

    Each reader who has an address gets a copy of their own, so that nobody sees the others.
    """
    addresses = [address for address in readers if address]
    if not (addresses and sends_mail()):
        return
    site = settings().public_url
    text = _plain_text.get_template(f"mail/{template}.txt").render(site=site, **context)
    outbox = _bulk_outbox if len(addresses) >= BULK_COPIES else _outbox
    after_commit(db, lambda: outbox.submit(_deliver, _Mail(subject, text), addresses))


def _deliver(mail: _Mail, addresses: Sequence[str]) -> None:
    """A copy that fails is not tried again, because it may have arrived all the same."""
    waiting = deque(addresses)
    while count := len(waiting):
        try:
            with _connection() as smtp:
                while waiting:
                    smtp.send_message(mail.to(waiting.popleft()))
        except Exception:
            log.exception("The mail %r was not sent", mail.subject)
            if len(waiting) == count:  # There is no connection to be had.
                return


@contextmanager
def _connection() -> Iterator[smtplib.SMTP]:
    chosen = mail_settings()
    address = chosen.smtp_host, chosen.smtp_port
    # Without a context, smtplib would not check the server's certificate.
    tls = ssl.create_default_context()
    with (
        smtplib.SMTP_SSL(*address, timeout=TIMEOUT_SECONDS, context=tls)
        if chosen.smtp_security == "tls"
        else smtplib.SMTP(*address, timeout=TIMEOUT_SECONDS)
    ) as smtp:
        if chosen.smtp_security == "starttls":
            smtp.starttls(context=tls)
        if chosen.smtp_user:
            _log_in(smtp, chosen.smtp_user, chosen.smtp_password.get_secret_value())
        yield smtp


def _log_in(smtp: smtplib.SMTP, user: str, password: str) -> None:
    """smtplib sends only ASCII, where RFC 4616 allows UTF-8."""
    if (user + password).isascii():
        smtp.login(user, password)
        return
    smtp.ehlo_or_helo_if_needed()
    has_plain = "PLAIN" in smtp.esmtp_features.get("auth", "").upper().split()
    code, reply = smtp.docmd("AUTH", "PLAIN" if has_plain else "LOGIN")
    for answer in [f"\0{user}\0{password}"] if has_plain else [user, password]:
        if code == SMTP_GO_ON:
            code, reply = smtp.docmd(b64encode(answer.encode()).decode())
    if code != SMTP_LOGGED_IN:
        raise smtplib.SMTPAuthenticationError(code, reply)
