from tests.production.faults import run_with_s3


def test_every_accepted_submission_is_scored_once_whatever_breaks(tmp_path):
    seen = run_with_s3(tmp_path, seed=1, teams_per_fault=1)
    assert seen["scored once"] == 40
