"""Standings are stored at each change. The board must equal one worked out from nothing."""

import random
from itertools import count

import pytest
from sqlalchemy import select

from app.jobs.models import Job
from app.operations.queue import retry_job
from app.submissions import standings
from app.submissions.models import Score, Standing, Submission
from app.submissions.recording import record_failed
from tests.server.boards import board, enter, eroded, update
from tests.server.site import CASES, archive, masks
from worker.execution import execute
from worker.leases import claim_next

PROTOCOL = """name = "own"
    labels = {{ one = 1, two = 2, three = 3 }}
    metrics = {{ dice = {{}} }}
    ranking = {{ scheme = "{}", metrics = ["dice"] }}"""


def mean(score, part):
    return score.summary(part)["dice"]["mean"]


def counts(score):
    return score.status == "scored" and not score.submission.unranked_reason


def team_of(score):
    return score.submission.team.name if score.submission.team else "baseline"


def plain_entry(scores, scheme, compared):
    counting = [score for score in scores if counts(score)] or scores[-1:]
    finals = [score for score in counting if score.submission.is_final]
    if finals or scheme != "mean" or len(counting) == 1:
        return (finals or counting)[-1]
    return max(counting, key=lambda score: compared(mean(score, "public")))


def plain_board(db, version, part, show):
    """Each entry's team, mean and rank by its submission, and the records."""
    compared = float if version.phase.revealed_at else show
    scores = [
        score
        for score in db.scalars(select(Score).filter_by(version=version))
        if score.finished_at and score.submission.uses_quota and not score.submission.withdrawn_at
    ]
    scores.sort(key=lambda score: score.submission_id)
    rows, records = {}, []
    for score in scores:
        sent = score.submission
        method = sent.method.lower() if version.phase.row_per_method or not sent.team else ""
        rows.setdefault((sent.team_id, method), []).append(score)
        if sent.team and counts(score):
            value = show(mean(score, part))
            if all(value > record for _, record in records):
                records.append((team_of(score), value))
    chosen = [plain_entry(own, version.protocol.ranking.scheme, compared) for own in rows.values()]
    ranked = [score for score in chosen if counts(score) and score.submission.team]
    found = {}
    for score in chosen:
        is_shown = score.status == "scored" and score.submission.disqualified_reason is None
        rank = None
        if score in ranked:
            own = compared(mean(score, part))
            rank = 1 + sum(compared(mean(rival, part)) > own + 1e-12 for rival in ranked)
        value = show(mean(score, part)) if is_shown else None
        found[score.submission_id] = team_of(score), value, rank
    return found, records


def served_board(reader, phase, **choice):
    served = board(reader, phase, **choice)
    found = {
        row["submission"]: (
            row["team"],
            (row["summary"] or {}).get("dice", {}).get("mean"),
            row["rank"],
        )
        for row in served["entries"]
    }
    return found, [(record["team"], record["value"]) for record in served["progress"]]


@pytest.mark.parametrize(("seed", "scheme"), [(0, "mean"), (1, "mean_then_rank")])
def test_any_series_of_changes_gives_the_board_of_a_fresh_start(site, seed, scheme):
    chance, numbers, sent = random.Random(seed), count(), []
    organizer = site.person("organizer")
    settings = {"daily_quota": None, "decimals": 2, "private_cases": CASES[:2]}
    phase = site.phase(owner=organizer, protocol=PROTOCOL.format(scheme), **settings)
    people, api = [site.person(f"team-{letter}") for letter in "abc"], organizer.api

    def upload():
        sender = chance.choice([*people, organizer])
        predictions = masks(chance.randrange(12), chance.choice([CASES] * 5 + [CASES[1:]]))
        details = {"method": chance.choice(["U-Net", "u-net", "Swin"])}
        answer = site.upload(sender, phase, predictions, baseline=sender is organizer, **details)
        sent.append(answer.json()["url"])
        if chance.random() < 0.8:
            site.work()
        return answer

    def act(action, **body):
        return api.post(f"{chance.choice(sent)}/{action}", json=body or None)

    def rename():
        team = chance.choice(api.get("/challenges/hearts/teams").json()["items"])
        name = f"name-{next(numbers)}"
        return api.put(f"/challenges/hearts/teams/{team['id']}", json={"name": name})

    def correct():
        reference = ("masks.zip", archive(masks(chance.randrange(3))))
        return api.post(f"{phase.url}/versions", files={"file": reference})

    changes = {
        upload: 6,
        rename: 1,
        lambda: act("final"): 3,
        lambda: act("withdraw"): 1,
        lambda: act("disqualify", reason="Copied", whole_team=chance.random() < 0.2): 1,
        lambda: act("restore", whole_team=True): 1,
        lambda: api.put(f"{chance.choice(sent)}/paper", content=b"%PDF-"): 3,
        lambda: api.patch(phase.url, json={"asks_paper": chance.random() < 0.5}): 1,
        lambda: api.patch(phase.url, json={"row_per_method": chance.random() < 0.5}): 1,
    }

    def compare(reader, part, show):
        site.db.expire_all()
        for version in [version for version in phase.versions if version.live_at]:
            served = served_board(reader, phase, part=part, version=version.number)
            assert served == plain_board(site.db, version, part, show)

    sent += [site.submit(person, phase, method="Swin")["url"] for person in people]
    for step in range(100):
        [change] = [correct] if step == 70 else chance.choices([*changes], changes.values())
        assert change().status_code in (200, 202, 204, 409)
        compare(site, "public", lambda value: round(value, 2))
        # As another web process would, this board misses several changes at a time.
        if chance.random() < 0.2:
            compare(organizer, "private", float)
    site.work()
    for action in ("close", "reveal"):
        api.post(f"{phase.url}/{action}").raise_for_status()
    compare(site, "private", lambda value: round(value, 2))
    assert phase.version.number == 2


def test_the_first_start_stores_the_standings_that_a_database_lacks(site):
    phase = site.phase()
    enter(site, phase, a=[eroded(2), eroded(1), eroded(3)], b=[eroded(0)])
    before = board(site, phase)
    site.db.query(Standing).delete()
    standings.add_missing_standings(site.db)
    site.db.commit()
    assert board(site, phase) == before
    assert [record["team"] for record in before["progress"]] == ["a", "a", "b"]


def test_an_entry_whose_rescoring_failed_is_ranked_again_once_it_is_retried(site):
    organizer = site.person("organizer")
    phase = site.phase(owner=organizer)
    site.submit(site.person("team-a"), phase)
    organizer.api.post(f"{phase.url}/versions", files={"reason": (None, "Again")})
    execute(claim_next("background", "test"))
    job = site.db.scalars(select(Job).filter_by(lane="scoring")).one()
    job.status = "failed"
    record_failed(site.db, site.db.get_one(Score, job.score_id), "The worker died.")
    site.db.commit()
    organizer.api.post(f"{phase.url}/versions/2/switch").raise_for_status()
    assert board(site, phase)["entries"][0]["unranked"] == "could not be rescored"
    site.db.expire_all()
    retry_job(site.db, job.id)
    site.work()
    assert board(site, phase)["entries"][0]["rank"] == 1


def test_a_change_reads_the_attempts_of_no_other_team(site, monkeypatch):
    phase, of_team, read = site.phase(), standings._standings, []
    best, _ = enter(site, phase, a=[eroded(1), eroded(2)], b=[eroded(1), eroded(3)])["a"]
    monkeypatch.setattr(standings, "_standings", lambda *a: read.extend(a[-1]) or of_team(*a))
    update(site, best, disqualified_reason="Copied")
    assert [row["team"] for row in board(site, phase)["entries"]] == ["b", "a"]
    assert {attempt.team_id for attempt in read} == {site.db.get(Submission, best).team_id}
