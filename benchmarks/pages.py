"""The size and the processor time of every page, at 1,000 teams × 117 labels and at 10,000 cases.

python -m benchmarks.pages [--teams 1000] [--labels 117] [--cases 10000] [--only TEXT]
"""

import argparse
import gc
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sqlalchemy import insert, select

from app.challenges.access import command_line_access
from app.challenges.editing import create_challenge, create_phase
from app.challenges.models import Version, lock_phase
from app.challenges.schemas import NewChallenge, NewPhase, NewVersion
from app.core.database import migrated_session
from app.core.orm import now
from app.http.application import create_app
from app.http.serving import settle_garbage_collector
from app.leaderboards.analyses import queue_stale_analyses
from app.messages.announcements import MAX_BODY_LENGTH
from app.messages.models import Announcement, Question
from app.messages.questions import MAX_QUESTION_LENGTH
from app.submissions.models import CaseValues, Score, Submission
from app.submissions.standings import update_standings
from app.teams.models import Team
from app.teams.registration import create_team
from app.workflows.local_files import load_masks
from benchmarks.harness import ms, print_table
from tests.server.routes import ALLOWED
from tests.server.site import Site, masks, write_folder

MAX_BYTES, MAX_SECONDS = 10**6, 0.1
FEW_CASES, FEW_TEAMS, FEW_LABELS = 12, 30, 3
OWN_ATTEMPTS = 20
OTHER_CHALLENGES = 300
NO_PAGES = ("/api/v1", "/healthz", "/readyz", "/metrics", "/sign-in/oidc")
# The report is a page too, although it is saved and not opened.
PAGES = [
    path
    for method, path in ALLOWED
    if method == "GET" and (not path.startswith(NO_PAGES) or path.endswith("/report"))
]
QUERIES = {
    "leaderboard": ["", "sort=dice/organ_2&per_page=1000"],
    "embed": ["per_page=1000"],
    "head-to-head": ["a={submission_id}&b={rival}"],
    "compare": ["other={earlier}"],
    "viewer": ["case=case_00001"],
}


def protocol_with(labels):
    named = ", ".join(f"organ_{number} = {number}" for number in range(1, labels + 1))
    return f"""name = "organs"
        labels = {{ {named} }}
        metrics = {{ dice = {{}}, hd95 = {{}} }}
        ranking = {{ scheme = "mean_then_rank", metrics = ["dice", "hd95"] }}"""


def add_phase(site, access, slug, labels, cases):
    """One real mask stands for every case, since no page reads the others."""
    settings = {"task": slug, "feedback": "per_case", "daily_quota": None}
    phase = create_phase(site.db, access, NewPhase(slug=slug, **settings))
    folder = write_folder(site.folder / slug, masks(cases=["case_00001"]))
    version = load_masks(site.db, access, phase, NewVersion(protocol=protocol_with(labels)), folder)
    names = [f"case_{number:05}" for number in range(1, cases + 1)]
    version.grids, version.public_count = dict.fromkeys(names, version.grids[names[0]]), cases
    site.db.commit()
    site.db.expire_all()
    return phase


def add_scores(db, phase, user, teams):
    """A submission for each item of `teams`. Returns their ids."""
    version, random = phase.version, np.random.default_rng(0)
    regions = [*version.protocol.regions, "mean"]
    sent = {"phase_id": phase.id, "user_id": user.id, "status": "scored", "size": 1}
    sent |= {"method": "nnU-Net, five folds", "file_name": "masks.zip", "sha256": "0" * 64}
    sent |= {"archive_key": "never-read"}
    ids = db.scalars(
        insert(Submission).returning(Submission.id, sort_by_parameter_order=True),
        [sent | {"team_id": team} for team in teams],
    ).all()
    for submission in ids:
        dice = random.beta(random.uniform(4, 12), 2, (len(regions), version.public_count))
        dice[-1] = dice[:-1].mean(axis=0)
        values = {"dice": dice, "hd95": 30 * (1 - dice)}
        means = {m: dict(zip(regions, own.mean(axis=1), strict=True)) for m, own in values.items()}
        score = {"submission_id": submission, "version_id": version.id, "public_summary": means}
        score |= {"status": "scored", "kind": "labels"}
        key = {"score_id": db.scalar(insert(Score).returning(Score.id), score), "part": "public"}
        db.execute(
            insert(CaseValues.__table__),
            [
                key | {"metric": metric, "region": region, "data": row.tobytes()}
                for metric, own in values.items()
                for region, row in zip(regions, own, strict=True)
            ],
        )
    update_standings(db, phase)
    return ids


def add_challenges(db, model, count):
    """Each has one open phase, with the masks of `model`."""
    copied = ("protocol_source", "protocol_json", "scoring_version", "grids", "public_count")
    scoring = {name: getattr(model.version, name) for name in copied}
    for number in range(count):
        access = create_challenge(db, None, NewChallenge(slug=f"other-{number}"))
        phase = create_phase(db, access, NewPhase(slug="main"))
        db.add(Version(phase=phase, number=1, status="live", folder=f"other/{number}", **scoring))


def add_messages(db, challenge, asker):
    """Several pages of each, as long as they may be."""
    text = ("A sentence with **emphasis** and a [link](/).\n\n" * 200)[:MAX_BODY_LENGTH]
    asked = {"user": asker, "text": text[:MAX_QUESTION_LENGTH], "is_public": True}
    for _ in range(30):
        db.add(Announcement(challenge_id=challenge.id, title="News", body=text))
        db.add(Question(challenge_id=challenge.id, answer=text, answered_at=now(), **asked))


def seed(site, options):
    """The readers, and for each phase what the addresses of its pages need."""
    db = site.db
    organizer = site.person("organizer", may_create_challenges=True, is_operator=True)
    participant = site.person("participant")
    challenge = site.phase("test", organizer).challenge
    organizer.api.put("/challenges/test/pages/rules", json={"title": "Rules"})
    add_challenges(db, challenge.phases[0], OTHER_CHALLENGES)
    add_messages(db, challenge, participant.user)
    own = create_team(db, challenge, "Our team", [participant.user])
    names = (f"Medical imaging group {number}" for number in range(1, options.teams))
    db.add_all(Team(name=name, challenge_id=challenge.id) for name in names)
    rivals = db.scalars(select(Team.id).where(Team.id != own.id)).all()
    phases = {}
    for slug, labels, cases, others in (
        ("labels", options.labels, FEW_CASES, rivals),
        ("cases", FEW_LABELS, options.cases, rivals[: FEW_TEAMS - 1]),
    ):
        phase = add_phase(site, command_line_access(db, "test"), slug, labels, cases)
        ids = add_scores(db, phase, participant.user, [*others, *[own.id] * OWN_ATTEMPTS])
        db.commit()
        table = "".join(f"{case},site {at % 4}\n" for at, case in enumerate(phase.version.grids))
        organizer.api.put(f"{phase.url}/case-table", content=f"case,site\n{table}")
        phases[phase] = {"slug": "test", "phase": slug, "name": "rules", "number": 1}
        phases[phase] |= {"announcement_id": 1, "question_id": 1}
        phases[phase] |= {"submission_id": ids[-1], "earlier": ids[-2], "rival": ids[0]}
    queue_stale_analyses(db)
    site.work()
    return [site.browser, participant.browser, organizer.browser], phases


def visit(browser, address):
    gc.collect(1)
    start = time.process_time()
    answer = browser.get(address)
    assert answer.status_code < 500, address
    return answer, time.process_time() - start


def measure(site, readers, phase, address):
    """The worst over the readers who may open it: bytes, and seconds after a change and again."""
    found = []
    for browser in readers:
        if visit(browser, address)[0].status_code == 200:
            rounds = []
            for _ in range(2):
                lock_phase(site.db, phase.id)
                site.db.commit()
                answer, first = visit(browser, address)
                rounds.append((len(answer.content), first, visit(browser, address)[1]))
            found.append(np.min(rounds, axis=0))
    return np.max(found, axis=0) if found else None


def rows(site, readers, phases, only, unmeasured):
    for path in PAGES:
        for query in QUERIES.get(path.rpartition("/")[2], [""]):
            address = f"{path}?{query}".rstrip("?")
            if only not in address:
                continue
            name = address.replace("/challenges/{slug}", "CHALLENGE")
            name = name.replace("CHALLENGE/phases/{phase}", "PHASE")
            name = f"`{name.removeprefix('/api/v1').partition('={')[0]}`"
            found = [measure(site, readers, p, address.format(**own)) for p, own in phases.items()]
            if any(each is None for each in found):
                unmeasured.append(name)
                continue
            sizes, first, again = np.transpose(found)
            is_over = sizes.max() > MAX_BYTES or max(*first, *again) > MAX_SECONDS
            kilobytes = " / ".join(f"{size / 1000:,.0f}" for size in sizes)
            times = (" / ".join(map(ms, seconds)) for seconds in (first, again))
            yield name, kilobytes, *times, "over" * int(is_over)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("teams", 1000), ("labels", 117), ("cases", 10_000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--only", default="", help="Only the addresses that contain this.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SEGBOARD_DATA_DIR"] = f"{folder}/data"
        with migrated_session() as db:
            site, unmeasured = Site(create_app(), db, Path(folder)), []
            readers, phases = seed(site, options)
            settle_garbage_collector()
            sizes = f"{options.teams:,} teams × {options.labels} labels / {options.cases:,} cases"
            header = [sizes, "kB", "ms, first after a change", "ms, again", "1 MB, 100 ms"]
            print_table(header, rows(site, readers, phases, options.only, unmeasured))
    print(f"These had nothing to show: {', '.join(unmeasured)}", file=sys.stderr)


if __name__ == "__main__":
    main()
