"""Builders of users, small synthetic challenges and submissions."""

import gzip
import io
import zipfile
from dataclasses import dataclass

import nibabel
import numpy as np
from fastapi.testclient import TestClient

from app.accounts.models import User
from app.accounts.sessions import start_session
from app.accounts.tokens import create_token
from app.accounts.users import create_user
from app.challenges.schemas import NewChallenge, NewPhase, NewVersion, PhaseSettings, Scoring
from app.http.cookies import SESSION_COOKIE
from app.workflows.local_files import create_from_masks
from tests.inline import run_queued_jobs

CASES = [f"case_{number:02}" for number in range(1, 7)]
AFFINE = np.diag([1.5, 1.5, 3.0, 1.0])


def masks(seed=0, cases=CASES):
    """Nested boxes with the labels 1 to 3. Another seed makes a fair prediction of them."""
    found = {}
    for index, case in enumerate(cases):
        random = np.random.default_rng([seed, index])
        mask = np.zeros((24, 24, 12), np.uint8)
        for label in (1, 2, 3):
            low = random.integers(0, 3, 3) + np.array([3, 3, 1]) * (label - 1)
            high = mask.shape - random.integers(0, 3, 3) - np.array([3, 3, 1]) * (label - 1)
            mask[tuple(map(slice, low, high))] = label
        found[case] = mask
    return found


def nifti(mask):
    return gzip.compress(nibabel.Nifti1Image(mask, AFFINE).to_bytes(), 1, mtime=0)


def archive(by_case):
    """A zip of masks, with the same bytes whenever it is made."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as members:
        for case, mask in by_case.items():
            members.writestr(zipfile.ZipInfo(f"{case}.nii.gz"), nifti(mask))
    return packed.getvalue()


def write_folder(folder, by_case):
    folder.mkdir(parents=True)
    for case, mask in by_case.items():
        (folder / f"{case}.nii.gz").write_bytes(nifti(mask))
    return folder


@dataclass
class Person:
    user: User
    token: str
    api: TestClient
    """Sends the token, to addresses below /api/v1."""
    browser: TestClient
    """Sends the session's cookie, and follows no redirect."""


class Site:
    def __init__(self, app, db, folder):
        self.app, self.db, self.folder = app, db, folder
        self.api = TestClient(app, "http://testserver/api/v1", follow_redirects=False)
        self.browser = TestClient(app, follow_redirects=False)

    def person(self, name, **options):
        user = create_user(self.db, name, **options)
        token, cookie = create_token(self.db, user, "test"), start_session(self.db, user)
        self.db.commit()
        bearer, own_page = {"Authorization": f"Bearer {token}"}, {"Sec-Fetch-Site": "same-origin"}
        api = TestClient(self.app, self.api.base_url, headers=bearer, follow_redirects=False)
        browser = TestClient(self.app, headers=own_page, follow_redirects=False)
        browser.cookies.set(SESSION_COOKIE, cookie)
        return Person(user, token, api, browser)

    def phase(self, slug="hearts", owner=None, reference=None, **settings):
        """The live phase `main` of a new challenge. A setting goes to whichever has its key."""
        settings = {"protocol": "iac-acdc"} | settings
        scoring, phase = (
            {name: settings.pop(name) for name in fields.model_fields if name in settings}
            for fields in (Scoring, PhaseSettings)
        )
        version = create_from_masks(
            self.db,
            owner.user if owner else None,
            NewChallenge(slug=slug, **settings),
            NewPhase(slug="main", **phase),
            NewVersion(**scoring),
            write_folder(self.folder / "masks" / slug, reference or masks()),
        )
        self.db.commit()
        return version.phase

    def upload(self, person, phase, by_case=None, **details):
        """The answer to a REST upload."""
        content = archive(by_case or masks(1))
        return person.api.post(f"{phase.url}/submissions", content=content, params=details)

    def work(self):
        """Do all queued work, here and now."""
        self.db.commit()
        run_queued_jobs()
        self.db.expire_all()

    def submit(self, person, phase, by_case=None, **details):
        """The submission, as its sender sees it after scoring."""
        answer = self.upload(person, phase, by_case, **details)
        assert answer.status_code == 202, answer.text
        self.work()
        return person.api.get(f"/submissions/{answer.json()['id']}").json()
