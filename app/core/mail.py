"""Sending mail over SMTP."""

import logging
import smtplib
import ssl
from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from urllib.parse import urlsplit

from app.accounts.settings import account_settings
from app.core.settings import settings
from app.http.templating import environment

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30

# Not a stored job, which would put one-time links in the database. Not in the request either,
# whose duration would then tell which addresses have an account.
_outbox = ThreadPoolExecutor(max_workers=2, thread_name_prefix="mail")
_plain_text = environment.overlay(autoescape=False)


def sends_mail() -> bool:
    return bool(account_settings().smtp_host)


def send_mail(address: str | None, subject: str, template: str, **context: object) -> None:
    """Send templates/mail/TEMPLATE.txt, if there is an address and this server sends mail."""
    if not (address and sends_mail()):
        return
    site = settings().public_url
    message = EmailMessage()
    message["From"] = account_settings().mail_from
    message["To"] = address
    message["Subject"] = " ".join(subject.split())
    message["Date"] = formatdate()
    message["Message-ID"] = make_msgid(domain=urlsplit(site).hostname)
    text = _plain_text.get_template(f"mail/{template}.txt").render(site=site, **context)
    message.set_content(text, cte="quoted-printable")
    _outbox.submit(_deliver, message)


def _deliver(message: EmailMessage) -> None:
    chosen = account_settings()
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
                smtp.login(chosen.smtp_user, chosen.smtp_password.get_secret_value())
            smtp.send_message(message)
    except Exception:
        log.exception("The mail %r was not sent", message["Subject"])
