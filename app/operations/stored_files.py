"""Which files the rows name, and making sure that the storage is the one that holds them."""

import secrets
from collections.abc import Iterator
from itertools import islice

from sqlalchemy import insert, inspect, select
from sqlalchemy.orm import Session, load_only

from app.challenges.models import Download, Version
from app.containers.models import ContainerEntry, ContainerRun, HiddenScans
from app.core.database import changing_tables, engine, session
from app.core.storage import Storage, StorageUnavailable, WrongStorage, open_storage, storage
from app.core.storage.base import ANOTHER_OWNER, NO_OWNER, OWNER_KEY
from app.core.storage.models import Installation, installation_name
from app.submissions.models import Submission
from app.viewer.models import Scan, ScanUpload
from segboard.problems import Refused

# A column of keys, what its file is, and the number that says whose it is.
FILE_COLUMNS = [
    (Submission.archive_key, "the archive of submission", Submission.id),
    (ContainerEntry.image_key, "the image of submission", ContainerEntry.submission_id),
    (ContainerEntry.output_key, "the predictions of submission", ContainerEntry.submission_id),
    (ContainerRun.output_key, "a run's predictions of submission", ContainerRun.submission_id),
    (HiddenScans.source_key, "the uploaded scans of phase", HiddenScans.phase_id),
    (Submission.paper_key, "the PDF of submission", Submission.id),
    (Version.source_key, "the uploaded reference masks of phase", Version.phase_id),
    (Download.file_key, "a download of phase", Download.phase_id),
    (Scan.key, "a scan of phase", Scan.phase_id),
]
FILES_LOOKED_FOR = 20


def named_files(db: Session) -> Iterator[tuple[str, str]]:
    """The key of each file that a row needs, and what that file is."""
    prepared = select(Version).where(Version.status.in_(["rescoring", "live", "retired"]))
    needed = load_only(Version.phase_id, Version.folder, Version.grids)
    for version in db.scalars(prepared.options(needed).order_by(Version.id.desc())).all():
        yield version.example_key, f"the example archive of phase {version.phase_id}"
        for case in version.grids:
            yield version.reference_key(case), f"the reference {case} of phase {version.phase_id}"
    # A backup before an upgrade reads a database that lacks the later releases' tables.
    tables = set(inspect(db.connection()).get_table_names())
    if HiddenScans.__tablename__ in tables:
        for scans in db.scalars(select(HiddenScans).filter_by(status="loaded")).all():
            yield from ((key, f"a hidden scan of phase {scans.phase_id}") for key in scans.keys)
    if ScanUpload.__tablename__ in tables:
        for upload in db.scalars(select(ScanUpload).filter_by(status="waiting")).all():
            yield upload.key, f"the uploaded scans for the viewer of phase {upload.phase_id}"
    for column, kind, owner in FILE_COLUMNS:
        if column.table.name in tables:
            for key, number in db.execute(select(column, owner).where(column.is_not(None))).all():
                yield str(key), f"{kind} {number}"


def require_own_storage() -> None:
    """Claim storage that has no owner yet, and refuse any that is not this installation's.

    A process that used another's would fail submissions, and delete files that no row here names.
    """
    try:
        files = open_storage()
        owner = files.read_owner()
        if owner is None:
            _require_these_files(files)
            claim_storage()
        elif owner != _own_name():  # read second: another process may have just claimed it
            raise WrongStorage(ANOTHER_OWNER)
    except StorageUnavailable as error:
        # Once it has been claimed, an outage only makes the work wait.
        if isinstance(error, WrongStorage) or _own_name() is None:
            raise Refused.because("bad_setting", str(error), "SEGBOARD_STORAGE_URL") from error
    storage()  # now, because it asks the database, and a later caller may hold the last connection


def claim_storage() -> None:
    """Write this installation's name into the storage, whoever has owned it."""
    with changing_tables() as connection:
        if (name := installation_name(connection)) is None:
            name = secrets.token_hex(16)
            connection.execute(insert(Installation).values(name=name))
    open_storage().write(OWNER_KEY, name.encode())
    storage().owner = name


def _own_name() -> str | None:
    with engine().connect() as connection:
        return installation_name(connection)


def _require_these_files(files: Storage) -> None:
    """Storage that names no owner is new, or 0.1.0 wrote it. Its files tell whose it is."""
    with session() as db:
        keys = [key for key, _ in islice(named_files(db), FILES_LOOKED_FOR)]
    if keys and not any(map(files.exists, keys)):
        raise WrongStorage(NO_OWNER)
    if not keys and any(files.files("references")):
        raise WrongStorage(ANOTHER_OWNER)
