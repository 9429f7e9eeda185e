"""The client's requests: a refusal becomes `Refused`, and a transient error is tried again."""

import time
from collections.abc import Callable
from typing import Any

import httpx2

from segboard.problems import Problem, Refused

TIMEOUT = httpx2.Timeout(60, connect=10)
TRANSIENT_STATUSES = {408, 502, 503, 504}
JOINING = 423
# A server that has never answered is more likely a mistyped address than a restart.
FIRST_RETRY_TIMEOUT = 2


class TryAgain(Exception):
    """The same request may work later."""


class StillWorking(Exception):
    """The server is putting an upload together, which is worth any wait."""


class Connection:
    def __init__(self, api_url: str, token: str, retry_timeout: float) -> None:
        if not (token.isascii() and token.isprintable()):
            raise Refused.because("bad_token", "The token has a character that no token has.")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            self._http = httpx2.Client(base_url=api_url, headers=headers, timeout=TIMEOUT)
        except httpx2.InvalidURL as error:
            raise Refused.because("bad_address", f"The address is not valid: {error}") from None
        self._retry_timeout = retry_timeout
        self._has_answered = False

    def close(self) -> None:
        self._http.close()

    def send(self, method: str, path: str, **options: Any) -> httpx2.Response:
        """One attempt, to be made inside `retry`."""
        answer = self._http.request(method, path, **options)
        self._has_answered = True
        if answer.is_success:
            return answer
        problems = _problems(answer)
        if answer.status_code == JOINING:
            raise StillWorking
        if answer.status_code in TRANSIENT_STATUSES or problems[0].code == "wrong_offset":
            raise TryAgain(problems[0].message)
        if answer.is_server_error:
            raise ConnectionError(problems[0].message)
        raise Refused(problems)

    def retry(self, attempt: Callable[[], httpx2.Response]) -> httpx2.Response:
        """Repeat an attempt, which must be safe to repeat, until it works or time runs out."""
        failing_since = None
        while True:
            try:
                return attempt()
            except StillWorking:
                failing_since = None
                time.sleep(0.5)
            except (httpx2.TransportError, TryAgain) as error:
                failing_since = failing_since or time.monotonic()
                waited = time.monotonic() - failing_since
                if waited >= (self._retry_timeout if self._has_answered else FIRST_RETRY_TIMEOUT):
                    host = self._http.base_url.netloc.decode()
                    raise ConnectionError(f"{host} cannot be reached: {error}") from None
                time.sleep(min(0.1 + waited / 2, 10))


def _problems(answer: httpx2.Response) -> list[Problem]:
    try:
        found = answer.json()["problems"]
        return [Problem(each["file"], each["code"], each["message"]) for each in found]
    except (ValueError, LookupError, TypeError):  # From a proxy, or an answer to HEAD.
        message = f"{answer.url} answered {answer.status_code} {answer.reason_phrase}."
        if answer.has_redirect_location:
            message += f" It points to {answer.headers['Location']}: use that site's address."
        return [Problem("", "http_error", message)]
