import random
import zipfile

from sqlalchemy import func, select

from app.submissions.models import Submission
from tests.server.site import archive, masks

PASSWORD = "correct horse "


def refusal(answer):
    """An error's status, and the code of its first problem."""
    return answer.status_code, answer.json()["problems"][0]["code"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def sign_in(site, name, password=PASSWORD):
    return site.api.post("/sign-in", json={"name": name, "password": password})


def sign_up(site, name, address=None, **options):
    account = {"name": name, "email": address or f"{name}@example.org", "password": PASSWORD}
    return site.api.post("/sign-up", json=account, **options)


def count_submissions(db):
    return db.scalar(select(func.count(Submission.id)))


def padded_archive(path, padding):
    """Good predictions, made large by a file that scoring ignores."""
    path.write_bytes(archive(masks(1)))
    with zipfile.ZipFile(path, "a") as members:
        members.writestr("training.log", random.Random(0).randbytes(padding))
    return path
