import email
import email.policy
import queue
import re

import pytest
from aiosmtpd.controller import Controller

from tests.services import HOST, free_ports

PUBLIC_URL = "https://segboard.example.org"


class Mailbox:
    """The handler of a loopback SMTP server."""

    def __init__(self):
        self.messages = queue.Queue()

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802 - named by aiosmtpd
        self.messages.put(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def next_text(self, address):
        message = self.messages.get(timeout=30)
        assert message["To"] == address
        return message.get_content()

    def next_code(self, address, page):
        return re.search(rf"{PUBLIC_URL}/{page}\?code=(\S+)", self.next_text(address))[1]


@pytest.fixture
def smtp(app, configure):
    """`smtp(security, **options)` starts a mail server for the site, and returns its mailbox."""
    started = []

    def start(security="none", **options):
        controller = Controller(Mailbox(), hostname=HOST, port=free_ports(1)[0], **options)
        controller.start()
        started.append(controller)
        configure(
            smtp_host=HOST,
            smtp_port=controller.port,
            smtp_security=security,
            mail_from="segboard@example.org",
            public_url=PUBLIC_URL,
        )
        return controller.handler

    yield start
    for controller in started:
        controller.stop()


@pytest.fixture
def mailbox(smtp):
    return smtp()
