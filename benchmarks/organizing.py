"""The other commands and each page, at three sizes on one core: python -m benchmarks.organizing"""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from playwright.sync_api import Browser, sync_playwright

import segboard
from benchmarks.datasets import remade, tenfold, three_sizes
from benchmarks.harness import SEGBOARD, by_size, print_table, run, seconds_of, use_one_core
from benchmarks.interfaces import load_references, worst_growth
from benchmarks.servers import TEAMS, upload_to_leaderboard, wait_until_idle, zip_of
from segboard.client import Client, fetch_manifest
from segboard.io.csv_text import write_csv
from segboard.scoring.checking import check
from segboard.stats.analysis import analyse
from segboard.stats.score_tables import line_up
from tests.processes import Installation, Program
from tests.server.conftest import QUIET_BROWSER
from tests.services import wait_until

PROTOCOL = "brats2020"
ENTRIES = 6
# Each with a title, for work that is timed and how many times.
Works = Iterator[tuple[str, Callable[[], object], int]]


def command(*arguments: object) -> Callable[[], object]:
    return partial(run, SEGBOARD, *arguments)


def participant_works(site: Installation, browser: Browser, phase: str, given: Path) -> Works:
    url, archive = site.url + phase, site.folder / "entry.zip"
    archive.write_bytes(zip_of(given))

    def as_a_new_team() -> dict[str, str]:
        user = site.add_user(next(TEAMS))
        os.environ["SEGBOARD_TOKEN"] = user["Authorization"].split()[1]
        return user

    def with_client() -> None:
        with Client(url) as client:
            assert client.wait(client.submit(given)["id"])["status"] == "scored"

    def in_browser() -> None:
        page.get_by_role("button", name="Upload and score").click()
        page.get_by_role("heading", name="Submission").get_by_text("scored").wait_for(timeout=0)

    yield "`check`, library", partial(check, given, fetch_manifest(url)), 2
    yield "`check`, command", command("check", given, "--to", url), 2
    as_a_new_team()
    yield "`submit` until scored, library", with_client, 1
    as_a_new_team()
    yield "`submit` until scored, command", command("submit", given, "--to", url), 1
    with browser.new_context(extra_http_headers=as_a_new_team()) as context:
        page = context.new_page()
        page.goto(f"{url}/submit")
        page.get_by_label("Predictions").set_input_files(archive)
        yield "upload page until scored, Chromium", in_browser, 1


def page_works(site: Installation, slug: str, organizer: dict[str, str]) -> Works:
    challenge = f"/challenges/{slug}"
    phase = f"{challenge}/phases/main"
    ((entry,),) = site.query("SELECT max(id) FROM submissions")
    addresses = {
        "challenge list": "/",
        "challenge page": challenge,
        "phase page": phase,
        "upload page": f"{phase}/submit",
        "submissions page": f"{phase}/submissions",
        "submission page": f"/submissions/{entry}",
        "submission, REST": f"/api/v1/submissions/{entry}",
        "leaderboard page": f"{phase}/leaderboard",
        "leaderboard, REST": f"/api/v1{phase}/leaderboard",
        "analysis page": f"{phase}/analysis",
        "analysis, REST": f"/api/v1{phase}/analysis",
        "head-to-head page": f"{phase}/analysis/head-to-head?a={entry}&b={entry - 2}",
        "viewer page": f"/submissions/{entry}/viewer?case=case_00000",
        "teams page": f"{challenge}/teams",
        "audit log page": f"{challenge}/audit",
        "manifest, REST": f"/api/v1{phase}/manifest",
        "example archive, REST": f"/api/v1{phase}/example",
        "report, REST": f"/api/v1{phase}/report",
        "export, REST": f"/api/v1{challenge}/export",
    }

    def get(address: str) -> None:
        site.http.get(address, headers=organizer, follow_redirects=True).raise_for_status()

    def rescore() -> None:
        retired = partial(site.query, "SELECT id FROM versions WHERE status = 'retired'")
        before, change = retired(), {"protocol": (None, "iac-brats")}
        site.http.post(
            f"/api/v1{phase}/versions", files=change, headers=organizer
        ).raise_for_status()
        wait_until(lambda: retired() != before, "the new version", 600)

    for title, address in addresses.items():
        yield title, partial(get, address), 3
    yield f"rescoring {ENTRIES} entries under `iac-brats`, REST", rescore, 1


def comparing_works(folder: Path, cases: int) -> Works:
    rng = np.random.default_rng(0)
    header = ["case", *(f"{m}/{r}" for m in ("dice", "hd95") for r in ("ET", "TC", "WT"))]
    tables = {f"team-{number}": folder / f"team-{number}.csv" for number in range(20)}
    for path in tables.values():
        rows = ([f"case_{case}", *rng.random(6).tolist()] for case in range(cases))
        path.write_bytes(write_csv([header, *rows]))

    def in_library() -> None:
        comparison = line_up(tables, segboard.load_protocol(PROTOCOL))
        analyse(comparison.scores, comparison.rules)

    compare = ["compare", *tables.values(), "--protocol", PROTOCOL]
    yield "`compare` 20 synthetic tables, library", in_library, 2
    yield "the same, command", command(*compare), 2
    yield "the same with `--report`", command(*compare, "--report", folder / "report.html"), 2


def preparing_works(folder: Path, labels: Path, scans: Path) -> Works:
    output, title = folder / "inputs", "`prepare` 1 / 60 / 600 ACDC cases"
    yield (
        f"{title}, library",
        partial(segboard.prepare, scans, output, "iac-acdc", labels=labels),
        2,
    )
    arguments = scans, output, "--protocol=iac-acdc", "--labels", labels
    yield f"{title}, command", command("prepare", *arguments), 2


def heart_sizes() -> Iterator[list[Path]]:
    """ACDC's masks, with synthetic MRI."""
    rng, masks = np.random.default_rng(0), tenfold("ACDC")[0]

    def write(to: Path, mask: nib.Nifti1Image) -> None:
        scan = np.int16(rng.normal(500, 90, mask.shape))
        nib.save(nib.Nifti1Image(scan, mask.affine), f"{to}.nii.gz")

    return iter(three_sizes(masks, remade("heart-scans", masks, write)).values())


def all_works(site: Installation, server: Program, browser: Browser) -> Works:
    organizer, hearts = site.add_user("organizer"), heart_sizes()
    for cases, (reference, given) in three_sizes(*tenfold("BraTS")).items():
        slug, _ = load_references(site, reference, PROTOCOL)
        run(SEGBOARD, "challenge", "add-organizer", slug, "organizer")
        for work in participant_works(site, browser, f"/challenges/{slug}/phases/main", given):
            wait_until_idle(server)
            yield work
        for _ in range(ENTRIES - 3):
            upload_to_leaderboard(site, slug, zip_of(given))
        wait_until_idle(server)
        yield from page_works(site, slug, organizer)
        wait_until_idle(server)
        yield from comparing_works(site.folder, cases)
        yield from preparing_works(site.folder, *next(hearts))


def main() -> None:
    use_one_core()
    seconds = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as folder,
        Installation(Path(folder)) as site,
        sync_playwright() as playwright,
    ):
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        for title, work, rounds in all_works(site, site.serve(), browser):
            seconds[title].append(seconds_of(work, rounds))
    rows = ([title, by_size(taken), worst_growth([taken])] for title, taken in seconds.items())
    print_table([f"BraTS under `{PROTOCOL}`", "1 / 250 / 2,500 cases, ms", "growth"], rows)


if __name__ == "__main__":
    main()
