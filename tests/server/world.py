"""A challenge in full swing, with a person in each role and something for every route to find."""

import shutil

from sqlalchemy import delete, insert, select

from app.accounts.models import ApiToken
from app.core.database import engine
from app.core.orm import Base
from app.core.settings import settings
from app.teams.registration import create_team
from tests.server.routes import ROLES
from tests.server.site import archive, masks, nifti

PATIENTS = [f"patient{number:03}" for number in range(1, 7)]
CASES = [f"{patient}_frame{frame}" for patient in PATIENTS for frame in ("01", "12")]
PUBLIC, PRIVATE = CASES[:8], CASES[8:]
PASSWORD = "a long enough phrase"
TUS = {"Tus-Resumable": "1.0.0"}


class World:
    def __init__(self, site, reference=None, **settings):
        self.site = site
        self.people = {
            role: site.person(role, may_create_challenges="organizer" in role)
            for role in (*ROLES[1:], "rival", "third")
        }
        self.people["invitee"] = site.person("invitee", password=PASSWORD)
        organizer, participant = self.people["organizer"], self.people["participant"]
        self.phase = site.phase(
            owner=organizer,
            reference=reference or masks(0, CASES),
            protocol="acdc",
            private_cases=PRIVATE,
            registration="approval",
            asks_paper=True,
            **settings,
        )
        site.phase("elsewhere", self.people["other_organizer"])
        teams = {"a": ("participant", "teammate"), "b": ("rival",), "c": ("third",)}
        for letter, names in teams.items():
            users = [self.people[name].user for name in names]
            create_team(site.db, self.phase.challenge, f"team-{letter}", users)
        site.db.commit()
        for seed, name in enumerate(("participant", "rival", "third"), start=1):
            self.enter(name, masks(seed, CASES))
        site.work()

        url = self.phase.url
        organizer.api.put("/challenges/hearts/pages/rules", json={"title": "Rules"})
        organizer.api.post(f"{url}/downloads", data={"title": "Scans"}, files={"file": b"scans"})
        scan = {"file": (f"{CASES[0]}.nii.gz", nifti(masks()["case_01"] * 80))}
        organizer.api.post(f"{url}/scans", files=scan)
        site.work()
        participant.api.post("/challenges/hearts/team/invitations", json={"user": "invitee"})
        organizer.api.post("/challenges/hearts/announcements", json={"title": "Welcome"})
        participant.api.post("/challenges/hearts/questions", json={"text": "Which data?"})
        upload = participant.api.post(f"{url}/uploads", headers=TUS | {"Upload-Length": "9"})
        token = select(ApiToken.id).filter_by(user_id=participant.user.id)
        self.names = {
            **dict.fromkeys(("submission_id", "team_id", "invitation_id", "download_id"), 1),
            "slug": "hearts",
            "phase": "main",
            "name": "rules",
            "figure": "progress",
            "number": 1,
            "job_id": 1,
            "announcement_id": 1,
            "question_id": 1,
            "user_id": self.people["teammate"].user.id,
            "token_id": site.db.scalar(token),
            "upload_id": upload.headers["Location"].rpartition("/")[2],
        }
        site.db.commit()

    def enter(self, name, by_case):
        person = self.people[name]
        entry = self.site.upload(person, self.phase, by_case).json()
        person.api.put(f"{entry['url']}/paper", content=b"%PDF-1.7")

    def call(self, role, method, path, query=None, **names):
        """The route's answer to a request that is good enough to reach its check of the caller."""
        person = self.people.get(role, self.site)
        client = person.api if path.startswith("/api/") else person.browser
        if "/organizers/" in path:
            names["name"] = "organizer"
        url = "http://testserver" + path.format(**self.names | names)
        cookies = dict(client.cookies)
        answer = client.request(method, url, **_request(method, path, query or {}))
        client.cookies = cookies
        return answer


def _request(method, path, query):
    last = path.rpartition("/")[2]
    if "/uploads" in path:
        sizes = {"Upload-Length": "9"} if method == "POST" else {"Upload-Offset": "0"}
        return {"headers": TUS | sizes | {"Content-Type": "application/offset+octet-stream"}}
    if method == "GET":
        needs = {
            "head-to-head": {"a": 1, "b": 2},
            "compare": {"other": 1},
            "bland-altman": {"entry": 1},
            "retention": {"days": 1},
        }
        return {"params": needs.get(last, {"case": CASES[0]} if "/viewer" in path else {}) | query}
    if last == "submissions":
        return {"content": archive(masks(1, CASES))}
    fields = {
        "invitations": {"user": "outsider"},
        "team": {"name": "team-z"},
        "organizers": {"name": "outsider"},
        "sign-in": {"name": "invitee", "password": PASSWORD},
    }.get(last, {})
    return {"json" if path.startswith("/api/") else "data": fields}


class Snapshot:
    """Puts the database and the files back as they were."""

    def __init__(self, folder):
        self.files, self.copy = settings().data_dir / "files", folder / "snapshot"
        shutil.copytree(self.files, self.copy)
        self.rows = self._rows()

    def _rows(self):
        with engine().connect() as connection:
            return {
                table: connection.execute(select(table)).mappings().all()
                for table in Base.metadata.sorted_tables
            }

    def restore(self):
        with engine().begin() as connection:
            # Audit events can go only with their challenge, and must go before their users.
            users_first = sorted(self.rows, key=lambda table: table.name != "users")
            for table in reversed(users_first):
                if table.name != "audit_events":
                    connection.execute(delete(table))
            for table, rows in self.rows.items():
                if rows:
                    connection.execute(insert(table), rows)
        for file in self.copy.rglob("*"):
            original = self.files / file.relative_to(self.copy)
            if file.is_file() and not original.exists():
                shutil.copy(file, original)

    def is_unchanged(self):
        return self._rows() == self.rows
