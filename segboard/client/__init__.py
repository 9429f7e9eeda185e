"""Taking part in a challenge from Python."""

import hashlib
import json
import os
import re
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

import httpx2
from pydantic import ValidationError

from segboard.client.connection import Connection
from segboard.declarations import NO_DECLARATIONS, Declarations
from segboard.problems import Problem, Refused
from segboard.scoring.manifest import Manifest

PHASE_URL = re.compile(r"(https?://.+?)(?:/api/v1)?(/challenges/[\w-]+/phases/[\w-]+)(?:[/?#].*)?")
TUS = {"Tus-Resumable": "1.0.0"}
PART_BYTES = 32 * 2**20
READ_BYTES = 2**18
UNFINISHED = ("queued", "running", "scoring")

Json = dict[str, Any]
OnProgress = Callable[[int, int], object]
"""Called with how much is done and how much there is."""


class Client:
    """One phase of a challenge, given by the address of any of its pages.

    The token defaults to SEGBOARD_TOKEN. Whatever the server or the check refuses raises
    `Refused`. A server that is unavailable for `retry_timeout` seconds raises `ConnectionError`.
    """

    def __init__(
        self, phase_url: str, token: str | None = None, retry_timeout: float = 600
    ) -> None:
        address = PHASE_URL.fullmatch(phase_url.strip())
        if address is None:
            raise Refused.because(
                "bad_address",
                f"{phase_url} is not the address of a phase, "
                "such as https://example.org/challenges/hearts/phases/main",
            )
        self.site, self._phase = address.groups()
        self._token = (token or os.environ.get("SEGBOARD_TOKEN", "")).strip()
        self._server = Connection(f"{self.site}/api/v1", self._token, retry_timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.close()

    def manifest(self) -> Manifest:
        """The phase's protocol, and each case's id and grid."""
        try:
            return Manifest.model_validate(self._get(f"{self._phase}/manifest"))
        except ValidationError:
            message = "This release cannot read the phase's manifest. Install the server's release."
            raise Refused.because("bad_manifest", message) from None

    def leaderboard(self, page: int = 1) -> Json:
        return self._get(f"{self._phase}/leaderboard?page={page}")

    def submission(self, submission_id: int) -> Json:
        return self._get(f"/submissions/{submission_id}")

    def submit(
        self,
        predictions: str | os.PathLike[str],
        *,
        method: str = "",
        description: str = "",
        answers: Mapping[str, str] | None = None,
        paper: str | os.PathLike[str] | None = None,
        declarations: Declarations = NO_DECLARATIONS,
        idempotency_key: str | None = None,
        team: str = "",
        baseline: bool = False,
        check: bool = True,
        on_progress: OnProgress | None = None,
    ) -> Json:
        """Pack, check and upload a folder, an archive or one file, and return the submission.

        Where the phase takes containers, `predictions` is the output of `docker save`.
        A broken upload goes on where it stopped, also when the same call is made again later.
        """
        from segboard.client.packing import prepared

        if not self._token:
            raise Refused.because(
                "no_token", f"Create an API token at {self.site}/account and set SEGBOARD_TOKEN."
            )
        details = {
            "method": method,
            "description": description,
            "answers": dict(answers or {}),
            "label_map": ",".join(f"{own}:{to}" for own, to in declarations.label_map.items()),
            "channels": ",".join(declarations.channels),
            "layout": "".join(declarations.layout),
            "pattern": declarations.pattern,
            "idempotency_key": idempotency_key,
            "team": team,
            "baseline": baseline,
        }
        pdf = _read_paper(Path(paper)) if paper else b""
        manifest = self.manifest()
        with prepared(Path(predictions), manifest, declarations, check) as archive:
            started = self._start_upload(archive, details, len(pdf))
            submission_id = self._upload(archive, started, on_progress or (lambda *_: None))
        if pdf:
            self._add_paper(submission_id, pdf)
        return self.submission(submission_id)

    def wait(
        self,
        submission_id: int,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Json:
        """The submission, once its status is `scored`, `rejected` or `failed`."""
        began = time.monotonic()
        while (found := self.submission(submission_id))["status"] in UNFINISHED:
            waited = time.monotonic() - began
            if timeout is not None and waited > timeout:
                raise TimeoutError(f"Submission {submission_id} is still {found['status']}.")
            if on_progress and found["progress"]:
                on_progress(found["progress"]["cases_done"], found["progress"]["cases_total"])
            time.sleep(min(0.03 + waited / 10, 5))
        return found

    def _get(self, path: str) -> Json:
        answer = self._server.retry(lambda: self._server.send("GET", path))
        try:
            return dict(answer.json())
        except ValueError:
            raise Refused.because("bad_address", f"{self.site} is no segboard server.") from None

    def _upload(self, archive: Path, answer: httpx2.Response, on_progress: OnProgress) -> int:
        size = int(answer.headers["Upload-Length"])
        url = answer.headers["Location"].removeprefix("/api/v1")

        def advance(offset: int) -> httpx2.Response:
            state = self._server.send("HEAD", url, headers=TUS)
            # Half a part is progress too, so it starts the timeout again.
            if int(state.headers["Upload-Offset"]) != offset:
                return state
            length = min(PART_BYTES, size - offset)
            headers = TUS | {
                "Upload-Offset": str(offset),
                "Content-Length": str(length),
                "Content-Type": "application/offset+octet-stream",
            }
            content = _read(archive, offset, length, lambda sent: on_progress(sent, size))
            return self._server.send("PATCH", url, headers=headers, content=content)

        while "Submission-Id" not in answer.headers:
            answer = self._server.retry(partial(advance, int(answer.headers["Upload-Offset"])))
        return int(answer.headers["Submission-Id"])

    def _start_upload(self, archive: Path, details: Json, paper_size: int) -> httpx2.Response:
        with archive.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        # Two runs that send one archive under different details must not share an upload.
        fingerprint = hashlib.sha256(json.dumps([sha256, details]).encode()).hexdigest()
        facts = {
            "filename": archive.name,
            "sha256": sha256,
            "fingerprint": fingerprint,
            "paper_size": str(paper_size),
        }
        metadata = ",".join(
            f"{key} {b64encode(value.encode(errors='replace')).decode()}"
            for key, value in facts.items()
        )
        headers = TUS | {"Upload-Length": str(archive.stat().st_size), "Upload-Metadata": metadata}
        return self._server.retry(
            lambda: self._server.send(
                "POST", f"{self._phase}/uploads", headers=headers, json=details
            )
        )

    def _add_paper(self, submission_id: int, pdf: bytes) -> None:
        page = f"/submissions/{submission_id}"
        try:
            self._server.retry(lambda: self._server.send("PUT", f"{page}/paper", content=pdf))
        except Refused as refusal:
            message = f"The predictions are submitted, but the PDF is not: see {self.site}{page}"
            raise Refused([Problem("", "paper", message), *refusal.problems]) from None


def _read(
    archive: Path, offset: int, length: int, report: Callable[[int], object]
) -> Iterator[bytes]:
    with archive.open("rb") as file:
        file.seek(offset)
        while (left := offset + length - file.tell()) > 0:
            if not (chunk := file.read(min(READ_BYTES, left))):
                raise Refused.because("changed", "changed during the upload.", archive.name)
            yield chunk
            report(file.tell())


def _read_paper(path: Path) -> bytes:
    """The PDF follows the predictions, so a wrong file is caught before they spend a slot."""
    content = path.read_bytes()
    if b"%PDF-" not in content[:1024]:
        raise Refused.because("not_a_pdf", "is not a PDF.", path.name)
    return content


def fetch_manifest(phase_url: str, token: str | None = None) -> Manifest:
    try:
        with Client(phase_url, token) as phase:
            return phase.manifest()
    except ConnectionError as error:
        raise Refused.because("unreachable", str(error)) from None
