from tests.processes import Installation
from tests.production.faults import COMMON_FAULTS, LEASE_SECONDS, FaultRun
from tests.services import S3, PostgreSQL, Redis


def test_every_accepted_submission_is_scored_once_whatever_breaks(tmp_path):
    with (
        PostgreSQL() as postgres,
        Redis() as redis,
        S3() as s3,
        Installation(
            tmp_path,
            s3.environment,
            database_url=postgres.new_database(),
            broker_url=redis.url,
            storage_url=s3.new_folder(),
            lease_seconds=LEASE_SECONDS,
        ) as site,
    ):
        seen = FaultRun(site, 1, postgres, redis, s3).run([*COMMON_FAULTS, "interrupt_s3"], 1)
    assert seen["scored once"] == 40
    print(seen)
