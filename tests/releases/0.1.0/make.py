"""Make this folder's files. It runs in a checkout of 0.1.0, and imports that release's modules."""

import gzip
import io
import json
import os
import shutil
import subprocess
import tempfile
import zipfile
from datetime import datetime
from pathlib import Path
from unittest import mock

import app.db
import numpy as np
from app.database import engine, migrate, session
from app.factory import create_app
from app.operations.backups import write_backup
from app.operations.restoring import restore_backup
from app.settings import forget_cached
from sqlalchemy import text

from app.leaderboards.analyses import queue_stale_analyses
from tests.server.site import Site, archive, masks, nifti
from tests.services import PostgreSQL
from worker import chores, scoring
from worker.execution import execute
from worker.leases import claim_next

HERE = Path(__file__).parent
PASSWORD = "a synthetic passphrase"
FRAMES = [f"patient00{number}_frame{frame}" for number in (1, 2, 3, 4) for frame in ("01", "12")]
CASES = [f"case_0{number}" for number in (1, 2, 3, 4)]
OPEN = ("hearts", "brains", "kidneys", "cropped")
IN_2020 = datetime.now().astimezone() - datetime.fromisoformat("2020-01-01T00:00Z")


class Past(datetime):
    """Every stored time lies in 2020, so that all that can fall due or expire has done so."""

    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) - IN_2020


def lesions(seed):
    """A large and a small lesion. Some predictions miss the small one, or add a third."""
    found = {}
    for index, (case, large) in enumerate(masks(seed, CASES).items()):
        mask = np.zeros((48, 24, 12), np.uint8)
        mask[:24] = large
        if seed == 0 or (seed + index) % 3:
            mask[38 : 44 + seed % 2, 2:7, 2:6] = 3
        if seed and (seed + index) % 2:
            mask[38:43, 18:23, 7:11] = 2
        found[case] = mask
    return found


def masks_for(slug, seed):
    if slug == "brains":
        return lesions(seed)
    return masks(seed, FRAMES if slug in ("hearts", "revealed") else CASES)


def probabilities(seed):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as members:
        for case, mask in masks(seed, CASES).items():
            with members.open(f"{case}.npy", "w") as member:
                np.save(member, np.moveaxis(np.eye(4, dtype="f4")[mask] * 0.5 + 0.125, -1, 0))
    return packed.getvalue()


class Story:
    def __init__(self, site):
        self.site = site
        self.organizer = site.person(
            "organizer", password=PASSWORD, may_create_challenges=True, is_operator=True
        )
        self.teams = [site.person(f"team-{letter}", password=PASSWORD) for letter in "abc"]
        self.phases, self.submissions = {}, []

    def call(self, method, path, **request):
        answer = self.organizer.api.request(method, path, **request)
        assert answer.is_success, answer.text
        return answer

    def add_phase(self, slug, protocol, private, **settings):
        self.phases[slug] = self.site.phase(
            slug,
            self.organizer,
            masks_for(slug, 0),
            protocol=protocol,
            private_cases=private,
            daily_quota=None,
            **settings,
        ).url
        for seed, team in enumerate(self.teams, start=1):
            self.submit(team, slug, archive(masks_for(slug, seed)), method=f"Method {seed}")

    def submit(self, person, slug, content, **details):
        url = f"{self.phases[slug]}/submissions"
        answer = person.api.post(url, content=content, params=details)
        assert answer.status_code == 202, answer.text
        self.submissions.append(answer.json()["url"])
        return self.submissions[-1]

    def work(self):
        self.site.work()
        queue_stale_analyses(self.site.db)
        self.site.work()

    def finished_work(self):
        self.add_phase("hearts", "acdc", FRAMES[6:], feedback="per_case")
        self.add_phase("brains", "brats2023", CASES[3:])
        self.add_phase("kidneys", "kits23", CASES[3:])
        self.add_phase("cropped", "iac-acdc", [], crop="16")
        self.add_phase("revealed", "acdc", FRAMES[4:], asks_paper=True, reference_public=True)
        for team, url in zip(self.teams, self.submissions[-3:], strict=True):
            team.api.put(f"{url}/paper", content=b"%PDF-1.7 synthetic").raise_for_status()
        first, second, third = self.teams
        hearts = self.phases["hearts"]
        self.submit(first, "cropped", probabilities(4))
        self.submit(first, "hearts", archive(masks(4, FRAMES[1:])))
        self.submit(self.organizer, "hearts", archive(masks(5, FRAMES)), baseline=True, method="B")
        withdrawn = self.submit(second, "hearts", archive(masks(6, FRAMES)))
        disqualified = self.submit(third, "hearts", archive(masks(7, FRAMES)))
        self.site.work()
        second.api.post(f"{withdrawn}/withdraw").raise_for_status()
        first.api.post(f"{self.submissions[0]}/final").raise_for_status()
        self.call("POST", f"{disqualified}/disqualify", json={"reason": "Extra training data"})
        self.call("PUT", "/challenges/hearts/pages/rules", json={"title": "Rules", "body": "*Few*"})
        self.call("POST", f"{hearts}/downloads", data={"title": "Scans"}, files={"file": b"scans"})
        scan = nifti(masks(0, FRAMES)[FRAMES[0]] * 80)
        self.call("POST", f"{hearts}/scans", files={"file": (f"{FRAMES[0]}.nii.gz", scan)})
        table = "case,vendor\n" + "".join(f"{c},{'AB'[i // 4]}\n" for i, c in enumerate(FRAMES))
        self.call("PUT", f"{hearts}/case-table", files={"file": ("cases.csv", table)})
        self.call("POST", f"{self.phases['revealed']}/close")
        self.call("POST", f"{self.phases['revealed']}/reveal")
        self.call("GET", f"{self.submissions[0]}/viewer/errors.nii.gz?case={FRAMES[0]}")
        self.work()

    def waiting_work(self):
        first, second, third = self.teams
        self.correct("kidneys")
        execute(claim_next("background", "worker"))  # prepared, and its rescoring waits
        self.correct("cropped")
        for slug in ("hearts", "brains"):
            self.submit(second, slug, archive(masks_for(slug, 8)))
        with (
            mock.patch.object(scoring, "SLICE_SECONDS", -1),
            mock.patch.object(scoring.time, "monotonic", side_effect=range(0, 10**9, 1000)),
        ):
            for _ in range(4):  # one case at a time, so that each is left half done
                execute(claim_next("scoring", "worker"))
        claim_next("scoring", "a worker that died")
        self.submit(third, "brains", archive(masks_for("brains", 9)))
        self.submit(third, "hearts", archive(masks(9, FRAMES[:-1])))
        self.call("GET", self.waiting_map)
        tus = {"Tus-Resumable": "1.0.0", "Content-Type": "application/offset+octet-stream"}
        uploads = f"{self.phases['hearts']}/uploads"
        started = first.api.post(uploads, headers={"Upload-Length": "9"}).raise_for_status()
        url = started.headers["Location"].removeprefix("/api/v1")
        first.api.patch(url, content=b"half", headers=tus | {"Upload-Offset": "0"})
        queue_stale_analyses(self.site.db)
        chores.schedule_chores(self.site.db)
        self.site.db.commit()

    @property
    def waiting_map(self):
        return f"{self.submissions[0]}/viewer/errors.nii.gz?case={FRAMES[1]}"

    def correct(self, slug):
        corrected = masks(0, CASES) | masks(20, CASES[:1])
        files = {"file": ("masks.zip", archive(corrected))}
        self.call("POST", f"{self.phases[slug]}/versions", files=files, data={"reason": "A fix"})

    def answers(self):
        """What the organizer is shown. Anyone is shown the same of the revealed phase."""
        paths = list(self.submissions)
        for slug, phase in self.phases.items():
            paths += [f"/challenges/{slug}", f"/challenges/{slug}/export?format=json", phase]
            paths += [f"{phase}/{name}" for name in ("versions", "manifest", "leaderboard")]
            paths += [f"{phase}/leaderboard?part=private"] if slug != "cropped" else []
        paths += ["/challenges/hearts/pages", f"{self.phases['hearts']}/downloads"]
        paths += [f"{self.phases['revealed']}/analysis"]
        return {path: self.call("GET", path).json() for path in paths}


def use(**settings):
    engine().dispose()
    os.environ.update({f"SEGBOARD_{name.upper()}": str(value) for name, value in settings.items()})
    forget_cached()


def save(name, content):
    (HERE / name).write_bytes(gzip.compress(content, mtime=0))


def save_installation(folder):
    write_backup(folder / "backup.zip")
    save("backup.zip.gz", (folder / "backup.zip").read_bytes())
    with engine().connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.execute(text("VACUUM"))
        connection.execute(text("PRAGMA wal_checkpoint(TRUNCATE)"))
    leave_out = shutil.ignore_patterns("*-wal", "*-shm", "scratch")
    shutil.copytree(folder / "data", folder / "copy", ignore=leave_out)
    shutil.make_archive(HERE / "data", "zip", folder / "copy")


def save_dump(folder):
    with PostgreSQL() as server:
        url = server.new_database()
        use(data_dir=folder / "restored", database_url=url)
        restore_backup(folder / "backup.zip")
        dump = subprocess.check_output([server.programs / "pg_dump", "--no-owner", url])
    # Older versions of psql do not know these two commands.
    guards = (rb"\restrict", rb"\unrestrict")
    save(
        "postgresql.sql.gz", b"".join(s for s in dump.splitlines(True) if not s.startswith(guards))
    )


def main(folder):
    os.environ["SEGBOARD_DATA_DIR"] = str(folder / "data")
    migrate()
    with session() as db:
        story = Story(Site(create_app(), db, folder))
        story.finished_work()
        story.waiting_work()
        record = {"token": story.organizer.token, "password": PASSWORD, "before": story.answers()}
        save_installation(folder)
        db.execute(text("UPDATE jobs SET status = 'queued'"))
        story.work()
        record["after"] = story.answers()
        counts = story.call("GET", story.waiting_map).headers["Voxel-Counts"]
        record["error_map"] = {"path": story.waiting_map, "counts": json.loads(counts)}
        record["new"] = {}
        for slug in OPEN:
            content = archive(masks_for(slug, 10))
            (HERE / f"new-{slug}.zip").write_bytes(content)
            url = story.submit(story.teams[0], slug, content)
            story.work()
            record["new"][slug] = story.call("GET", url).json()
        record["team_token"] = story.teams[0].token
    save("answers.json.gz", json.dumps(record).encode())
    save_dump(folder)


with tempfile.TemporaryDirectory() as temporary, mock.patch.object(app.db, "datetime", Past):
    main(Path(temporary))
