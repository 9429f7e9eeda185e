"""Teams submit to a scaled-out installation while its parts break, one after another.

The tests run a short form of it, and benchmarks/faults.py the long one.
"""

import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count

import httpx2
import pytest

from tests.processes import scaled_out
from tests.production.contest import Contest, stored_summary
from tests.services import S3, wait_until

LEASE_SECONDS = 4
QUOTA = 5
DISK_BYTES = 64 * 2**20
COMMON_FAULTS = [
    "kill_worker",
    "kill_scoring_process",
    "freeze_worker",
    "kill_web",
    "flush_redis",
    "restart_redis",
    "restart_postgres",
]


@contextmanager
def small_disk(folder):
    """A file system of its own, which can be filled without harm to anything else."""
    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root on Linux")
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


@contextmanager
def filled(disk):
    assert disk.is_mount()
    ballast = disk / "ballast"
    with suppress(OSError):
        ballast.write_bytes(bytes(DISK_BYTES))
    try:
        yield
    finally:
        ballast.unlink()


class FaultRun:
    """Each fault is a method. It calls `send` when the round's teams should start to submit."""

    def __init__(self, seed, site, postgres, redis, s3=None, disk=None):
        self.site, self.postgres, self.redis, self.s3, self.disk = site, postgres, redis, s3, disk
        self.chance = random.Random(seed)
        self.contest = Contest(site)
        site.count_recordings()
        self.workers = [site.start("worker"), site.start("worker")]
        self.web = site.serve(processes=2)
        self.team_numbers = count(1)
        self.accepted = {}  # the number of each good submission, and its archive
        self.rejected = []
        self.seen = Counter()

    def run(self, faults, teams_per_fault):
        for fault in self.chance.sample(faults, len(faults)):
            self.round(getattr(self, fault), teams_per_fault)
            self.seen[fault] += 1
        self.verify()
        return self.seen

    def round(self, fault, teams):
        wait_until(self.are_workers_idle, "two idle workers")
        numbers = [next(self.team_numbers) for _ in range(teams)]
        users = {number: self.site.add_user(f"team-{number}") for number in numbers}
        with ThreadPoolExecutor(teams) as pool:
            playing = []

            def send():
                playing.extend(pool.submit(self.play, *team) for team in users.items())
                time.sleep(self.chance.uniform(0, 0.4))

            fault(send)
            for team in playing:
                team.result()

    def are_workers_idle(self):
        processes = [worker.job_processes() for worker in self.workers]
        return all(len(own) == 1 and own[0].status() == "sleeping" for own in processes)

    def play(self, team, user):
        """One bad archive, which must cost nothing, and then the whole quota and no more."""
        bad = self.insist(user, "bad", self.contest.archive(team, label=9), 202)["id"]
        self.rejected.append(bad)
        assert self.final_status(user, bad) == "rejected"
        numbers = []
        for entry in range(team * QUOTA, (team + 1) * QUOTA):
            archive = self.contest.archive(entry)
            numbers.append(self.insist(user, f"entry-{entry}", archive, 202)["id"])
            self.accepted[numbers[-1]] = archive
        assert [self.final_status(user, number) for number in numbers] == ["scored"] * QUOTA
        self.insist(user, "one-too-many", archive, 429)

    def insist(self, user, key, archive, status):
        response = self.answer(lambda: self.site.upload(user, archive, **{"Idempotency-Key": key}))
        assert response.status_code == status, response.text
        return response.json()

    def final_status(self, user, number):
        def ended():
            path = f"/api/v1/submissions/{number}"
            status = self.answer(lambda: self.site.http.get(path, headers=user)).json()["status"]
            return time.sleep(0.2) if status in ("queued", "scoring") else status

        return wait_until(ended, f"submission {number}", 180)

    def answer(self, request):
        """Ask again, as a client would, while the server is away or says "later"."""

        def ask():
            try:
                response = request()
            except httpx2.TransportError:
                self.seen["broken connection"] += 1
                return time.sleep(0.3)
            assert response.status_code != 500
            if response.status_code in (503, 507):
                self.seen[f"answered {response.status_code}"] += 1
                return time.sleep(0.3)
            return response

        return wait_until(ask, "an answer", 180)

    def verify(self):
        everything = sorted([*self.accepted, *self.rejected])
        submissions = self.site.query("SELECT id, uses_quota FROM submissions ORDER BY id")
        assert submissions == [(number, number in self.accepted) for number in everything]
        assert self.site.recordings() == everything
        for number, archive in self.accepted.items():
            assert stored_summary(number) == self.contest.offline(archive)
        assert not self.site.query("SELECT * FROM jobs WHERE lane = 'scoring'")
        assert not self.site.query("SELECT * FROM batches")
        self.seen["scored once"], self.seen["rejected"] = len(self.accepted), len(self.rejected)

    def catch_at_work(self, send):
        """A worker that holds a job, which its frozen scoring process cannot finish."""
        worker = self.chance.choice(self.workers)
        [process] = worker.job_processes()
        other = self.workers[self.workers[0] is worker]
        process.suspend()
        other.suspend()
        send()
        [(lease,)] = wait_until(lambda: self.leases_of(worker), "the worker to claim a job")
        other.resume()
        return worker, process, lease

    def leases_of(self, worker):
        running = "SELECT lease FROM jobs WHERE lane = 'scoring' AND worker LIKE :name"
        return self.site.query(running, name=f"%:{worker.pid}-%")

    def kill_worker(self, send):
        worker, _, _ = self.catch_at_work(send)
        worker.stop()
        self.workers[self.workers.index(worker)] = self.site.start("worker")

    def kill_scoring_process(self, send):
        _, process, _ = self.catch_at_work(send)
        process.kill()

    def freeze_worker(self, send):
        worker, process, lease = self.catch_at_work(send)
        worker.suspend()
        wait_until(lambda: (lease,) not in self.leases_of(worker), "its lease to be taken")
        time.sleep(self.chance.uniform(0, 1))
        process.resume()
        worker.resume()

    def kill_web(self, send):
        send()
        self.web.stop()
        self.web = self.site.serve(processes=2)

    def flush_redis(self, send):
        send()
        self.redis.flush()

    def restart_redis(self, send):
        self.restart(self.redis, send)

    def restart_postgres(self, send):
        self.restart(self.postgres, send)

    def interrupt_s3(self, send):
        """It goes away under a worker that has yet to read the archive, and under the uploads."""
        _, process, _ = self.catch_at_work(send)
        self.s3.stop()
        process.resume()
        latecomer = self.site.add_user(f"team-{next(self.team_numbers)}")
        assert self.site.upload(latecomer, self.contest.archive(1)).status_code == 503
        waiting = "SELECT id FROM jobs WHERE error LIKE '%StorageUnavailable%'"
        wait_until(lambda: self.site.query(waiting), "a job to meet the outage")
        self.s3.start()

    def restart(self, service, send):
        send()
        service.stop()
        time.sleep(self.chance.uniform(1, 3))
        service.start()

    def fill_disk(self, send):
        refusals = self.seen["answered 507"]
        with filled(self.disk):
            send()
            wait_until(lambda: self.seen["answered 507"] > refusals, "an upload to be refused")


def run_with_s3(folder, seed, teams_per_fault):
    with S3() as s3:
        place = {"environment": s3.environment, "storage_url": s3.new_folder()}
        with scaled_out(folder, lease_seconds=LEASE_SECONDS, **place) as parts:
            run = FaultRun(seed, *parts, s3=s3)
            return run.run([*COMMON_FAULTS, "interrupt_s3"], teams_per_fault)


def run_with_folder(folder, seed, teams_per_fault):
    with small_disk(folder / "disk") as disk:
        place = {"storage_url": disk / "files", "limits__disk_reserve_bytes": 2**20}
        with scaled_out(folder, lease_seconds=LEASE_SECONDS, **place) as parts:
            run = FaultRun(seed, *parts, disk=disk)
            return run.run([*COMMON_FAULTS, "fill_disk"], teams_per_fault)
