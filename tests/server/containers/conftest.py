import pytest

from app.challenges.access import command_line_access
from app.core.settings import settings
from app.workflows.local_files import load_local_scans
from tests.containers.engine import saved_image
from tests.server.site import CASES, masks, write_folder
from worker.images import unload_image


class Contest:
    """A phase whose scans are fair predictions, so that a model need only copy them."""

    def __init__(self, site, interface="flare", cases=CASES[:3], tryout=(), limits=(), **options):
        self.site, self.cases = site, cases
        self.organizer, self.team = site.person("organizer"), site.person("team")
        containers = {"interface": interface, "tryout_cases": tryout, "limits": dict(limits)}
        self.phase = site.phase(
            owner=self.organizer, reference=masks(0, cases), containers=containers, **options
        )
        self.scans = write_folder(site.folder / "scans", masks(1, cases))
        load_local_scans(site.db, command_line_access(site.db, "hearts"), self.phase, self.scans)
        site.db.commit()

    def upload(self, script, person=None):
        image = saved_image(script) if isinstance(script, str) else script
        answer = (person or self.team).api.post(f"{self.phase.url}/submissions", content=image)
        assert answer.status_code == 202, answer.text
        return answer.json()["url"]

    def submit(self, script):
        """The submission as its team sees it, and as an organizer does."""
        url = self.upload(script)
        self.site.work()
        return self.team.api.get(url).json(), self.organizer.api.get(url).json()

    def quota_used(self):
        return 5 - self.team.api.get(f"{self.phase.url}/quota").json()["daily_left"]


@pytest.fixture
def engine(app, configure, podman):
    """Whatever a test's containers do, nothing of them may be left."""
    configure(container_engine=podman.url)
    yield podman
    left = podman.contents(), list((settings().data_dir / "runs").glob("*"))
    unload_image()
    assert left == ([], [])


@pytest.fixture
def contest(site, engine):
    return lambda *arguments, **options: Contest(site, *arguments, **options)
