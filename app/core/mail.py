"""Sending mail over SMTP."""

import logging
import smtplib
import ssl
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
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
SMTP_GO_ON, SMTP_LOGGED_IN = 334, 235

# Not a stored job, which would put one-time links in the database. Not in the request either,
# whose duration would then tell which addresses have an account.
_outbox = ThreadPoolExecutor(max_workers=2, thread_name_prefix="mail")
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


def send_mail(
    db: Session, address: str | None, subject: str, template: str, **context: object
) -> None:
    """Send templates/mail/TEMPLATE.txt after the commit, if this server sends mail."""
    if not (address and sends_mail()):
        return
    site = settings().public_url
    message = EmailMessage()
    message["From"] = mail_settings().mail_from
    message["To"] = address
    message["Subject"] = " ".join(subject.split())
    message["Date"] = formatdate()
    message["Message-ID"] = make_msgid(domain=urlsplit(site).hostname)
    text = _plain_text.get_template(f"mail/{template}.txt").render(site=site, **context)
    message.set_content(text, cte="quoted-printable")
    after_commit(db, lambda: _outbox.submit(_deliver, message))


def _deliver(message: EmailMessage) -> None:
    chosen = mail_settings()
    address = chosen.smtp_host, chosen.smtp_port
    try:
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
            smtp.send_message(message)
    except Exception:
        log.exception("The mail %r was not sent", message["Subject"])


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
