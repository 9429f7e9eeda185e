"""The tus protocol, version 1.0.0: https://tus.io/protocols/resumable-upload"""

from base64 import b64decode
from email.utils import format_datetime
from typing import Annotated

from fastapi import Depends, Header, Path, Request, Response

from app.core.errors import AppError, Invalid
from app.core.fields import Line, parse
from app.http.access import VisibleChallenge, VisiblePhase
from app.http.callers import Caller, allows_limited_token
from app.http.request_body import FILE
from app.http.routing import Db, Router
from app.http.tus import receive_part
from app.http.tus_headers import TUS_VERSION
from app.submissions.accept import SubmissionDetails
from app.submissions.archives import upload_limit
from app.uploads.lifecycle import UploadMetadata, discard, find_upload, start_upload
from app.uploads.models import Upload

PART_TYPE = "application/offset+octet-stream"


class WrongVersion(AppError):
    status = 412
    code = "tus_version"


class WrongType(AppError):
    status = 415
    code = "content_type"


async def _require_version(request: Request) -> None:
    """OPTIONS is how a client finds out the version, so it may come with any."""
    version = request.headers.get("tus-resumable", TUS_VERSION)
    if version != TUS_VERSION and request.method != "OPTIONS":
        raise WrongVersion(f"This server speaks tus {TUS_VERSION}.")


router = Router(
    prefix="/challenges/{slug}/phases/{phase}/uploads",
    tags=["resumable uploads"],
    dependencies=[Depends(_require_version)],
)


def _own_upload(
    upload_id: Annotated[Line, Path()], db: Db, access: VisibleChallenge, phase: VisiblePhase
) -> Upload:
    return find_upload(db, access, phase, upload_id)


OwnUpload = Annotated[Upload, Depends(_own_upload)]


def _metadata(header: str) -> dict[str, str]:
    pairs = (pair.strip().partition(" ") for pair in header.split(",") if pair.strip())
    try:
        return {key: b64decode(value, validate=True).decode() for key, _, value in pairs}
    except ValueError:
        raise Invalid("Upload-Metadata holds pairs of a key and its value in Base64.") from None


def _describe(upload: Upload, response: Response) -> None:
    response.headers["Upload-Offset"] = str(upload.received)
    response.headers["Upload-Length"] = str(upload.length)
    response.headers["Upload-Expires"] = format_datetime(upload.expires_at, usegmt=True)
    if upload.submission_id:
        response.headers["Submission-Id"] = str(upload.submission_id)


@router.options("", status_code=204)
@allows_limited_token
def describe_the_protocol(response: Response, phase: VisiblePhase) -> None:
    response.headers["Tus-Extension"] = "creation,expiration,termination"
    response.headers["Tus-Max-Size"] = str(upload_limit(phase))


@router.post("", status_code=201, response_class=Response)
@allows_limited_token
def start_an_upload(
    response: Response,
    db: Db,
    access: VisibleChallenge,
    phase: VisiblePhase,
    _user: Caller,
    length: Annotated[int, Header(alias="Upload-Length", ge=0)],
    metadata: Annotated[str, Header(alias="Upload-Metadata")] = "",
    key: Annotated[Line | None, Header(alias="Idempotency-Key")] = None,
    details: SubmissionDetails | None = None,
) -> None:
    """Checks the deadline and the quota, and answers with the upload's `Location`.

    The metadata may give `filename`, a `sha256` to verify, and a `fingerprint`: with that of an
    unfinished upload, you get that upload again. The submission's details are the JSON body or,
    without one, further metadata.

    An organizer may give the `purpose` `reference` or `scans`. The whole upload's id then goes to
    `/versions` or `/hidden-scans` as the field `upload`, in the place of `file`.
    """
    given = _metadata(metadata)
    details = details or parse(
        SubmissionDetails,
        {name: given[name] for name in SubmissionDetails.model_fields & given.keys()},
    )
    details.idempotency_key = key or details.idempotency_key
    upload = start_upload(db, access, phase, length, parse(UploadMetadata, given), details)
    upload.metadata_header = metadata
    response.headers["Location"] = f"/api/v1{phase.url}/uploads/{upload.id}"
    _describe(upload, response)


@router.head("/{upload_id}", response_class=Response)
@allows_limited_token
def ask_for_the_offset(response: Response, upload: OwnUpload) -> None:
    """`Upload-Offset` says where to go on. 423 means that the parts are being put together."""
    if upload.metadata_header:
        response.headers["Upload-Metadata"] = upload.metadata_header
    _describe(upload, response)


@router.patch(
    "/{upload_id}",
    status_code=204,
    openapi_extra={"requestBody": {"content": {PART_TYPE: {"schema": FILE}}}},
)
@allows_limited_token
async def send_a_part(
    request: Request,
    response: Response,
    db: Db,
    access: VisibleChallenge,
    phase: VisiblePhase,
    upload: OwnUpload,
    offset: Annotated[int, Header(alias="Upload-Offset", ge=0)],
) -> None:
    """The last byte makes the submission, and the answer names it in `Submission-Id`."""
    if request.headers.get("content-type") != PART_TYPE:
        raise WrongType(f"A part's Content-Type is {PART_TYPE}.")
    await receive_part(request, db, access, phase, upload, offset)
    _describe(upload, response)


@router.delete("/{upload_id}", status_code=204)
@allows_limited_token
def cancel_an_upload(db: Db, upload: OwnUpload) -> None:
    """A submission that it has already become stays."""
    discard(db, upload)
