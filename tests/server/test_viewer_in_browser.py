"""The viewer opens on a wrong voxel of the worst slice, whatever the header, in a real browser."""

import gzip
import io
import zipfile

import nibabel
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy.spatial.transform import Rotation

from app.challenges.schemas import NewChallenge, NewPhase, NewVersion
from app.workflows.local_files import create_from_masks
from tests.server.test_boards_in_browser import assert_accessible

SHAPE, SPACING = (30, 24, 10), (1.5, 1.5, 8.0)
TILTED = nibabel.affines.from_matvec(
    Rotation.from_euler("xyz", (25, -20, 30), degrees=True).as_matrix() * SPACING, (90, -40, 300)
)
# ACDC's affine has steps of 1, and only pixdim has the voxels' size.
HEADERS = {"tilted": TILTED, "acdc": np.diag([-1.0, -1.0, 1.0, 1.0])}
MISSED = (25, 5, 7)


def nifti(voxels, affine):
    image = nibabel.Nifti1Image(voxels, affine)
    image.header["pixdim"][1:4] = SPACING
    return gzip.compress(image.to_bytes())


def picture(pixels, kind):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as members:
        for name, content in files.items():
            members.writestr(name, content)
    return packed.getvalue()


def contest(site, protocol, reference, scans, *entries):
    """Its organizer. Each of the files is a dict of contents by name."""
    organizer, path = site.person("organizer"), site.folder / "reference.zip"
    path.write_bytes(zipped(reference))
    new = NewChallenge(slug="own"), NewPhase(slug="main"), NewVersion(protocol=protocol)
    url = create_from_masks(site.db, organizer.user, *new, path).phase.url
    site.db.commit()
    organizer.api.post(f"{url}/scans", content=zipped(scans))
    for number, files in enumerate(entries):
        sent = {"content": zipped(files), "params": {"method": f"Net {number}"}}
        site.person(f"team-{number}").api.post(f"{url}/submissions", **sent)
    site.work()
    assert organizer.api.get(f"{url}/scans").json()[0]["status"] == "loaded"
    return organizer


def drawn(site, page):
    page.wait_for_load_state()
    while not page.locator("[data-drawn]").count():
        site.work()
        page.wait_for_timeout(100)
    expect(page.locator("#viewer-message")).to_be_hidden()


def pixels_of(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB")).astype(int)


def is_yellow(pixels):
    return (pixels[..., :2].min(axis=-1) > pixels[..., 2] + 60) & (pixels[..., 1] > 130)


def test_it_opens_on_the_worst_voxel_whatever_the_header(site, live, open_page):
    truth = np.zeros(SHAPE, np.uint8)
    truth[8:16, 8:16, 1:5] = 3
    predicted = truth.copy()
    truth[24:27, 4:7, 7] = 3
    scan = np.arange(truth.size, dtype=np.int16).reshape(SHAPE)
    cases = {f"{name}{ending}": HEADERS[name] for name in HEADERS for ending in ("", "bare")}
    # One scan has another origin, and the other its first axis reversed.
    moved, flipped = TILTED.copy(), HEADERS["acdc"].copy()
    moved[:3, 3], flipped[0] = 0, (1, 0, 0, 1 - SHAPE[0])
    scans = {"tilted.nii.gz": nifti(scan, moved), "acdc.nii.gz": nifti(scan[::-1], flipped)}
    reference, poor = (
        {f"{case}.nii.gz": nifti(mask, affine) for case, affine in cases.items()}
        for mask in (truth, predicted)
    )
    page = open_page(live, contest(site, "acdc", reference, scans, poor, reference))
    page.goto("/submissions/1/viewer?case=acdc&region=LV")
    for case in sorted(cases):
        expect(page.locator("h1")).to_have_text(case)
        drawn(site, page)
        value = "" if "bare" in case else f", scan value {scan[MISSED]}"
        expect(page.locator("[data-location]")).to_have_text(f"Voxel 26, 6, 8: a miss{value}")
        expect(page.locator("#viewer-slice")).to_have_text("8 of 10")
        page.get_by_label("View").select_option("Axial")
        assert is_yellow(pixels_of(page.locator("canvas"))).any(), case
        if case != "tiltedbare":
            page.get_by_role("link", name="Next case").click()

    page.goto("/submissions/1/viewer?case=tilted&region=LV&beside=2")
    drawn(site, page)
    expect(page.locator("h2")).to_contain_text(["team-0 · Net 0", "team-1 · Net 1"])
    expect(page.locator("[data-errors]").last).to_contain_text("LV: Dice 1.0000")
    expect(page.locator("[data-location]")).to_contain_text(["8: a miss", "8: agreement"])
    first = page.locator("canvas").first
    plain = pixels_of(first)
    page.get_by_label("Zoom").fill("2")
    assert is_yellow(pixels_of(first)).sum() > 3 * is_yellow(plain).sum()
    zoomed = pixels_of(first).mean()
    page.get_by_label("Contrast").select_option("Brain")
    assert pixels_of(first).mean() > zoomed + 5
    page.get_by_label("Slice").fill("7")
    page.locator("canvas").last.press("PageDown")
    below = f"Voxel 26, 6, 6: background, scan value {scan[MISSED] - 2}"
    expect(page.locator("[data-location]")).to_have_text([below, below])

    page.goto("/submissions/1")
    while page.locator(".picture img").count() < len(cases):
        site.work()
        page.wait_for_timeout(100)
    assert is_yellow(pixels_of(page.locator(".picture img").first)).any()
    assert_accessible(page)


def test_a_photograph_too_large_for_a_graphics_card_is_shown_as_it_was_saved(site, live, open_page):
    truth, photograph = np.zeros((40, 80), np.uint8), np.zeros((40, 80, 3), np.uint8)
    truth[4:12, 64:76], photograph[:20, 40:] = 255, (200, 120, 90)
    truth, photograph = (a.repeat(26, 0).repeat(26, 1) for a in (truth, photograph))
    files = {"ISIC_1.png": picture(truth, "PNG")}, {"ISIC_1.jpg": picture(photograph, "JPEG")}
    organizer = contest(site, "isic2018", *files, {"ISIC_1.png": picture(truth * 0, "PNG")})
    page = open_page(live, organizer)
    page.goto("/submissions/1/viewer?case=ISIC_1")
    drawn(site, page)
    expect(page.locator("[data-location]")).to_contain_text("a miss, scan value 14")
    pixels = pixels_of(page.locator("canvas"))
    marks = np.argwhere(is_yellow(pixels))
    (row, column), (height, width) = marks.mean(axis=0) / pixels.shape[:2], np.ptp(marks, axis=0)
    assert (row, column, width / height) == pytest.approx((0.2, 0.87, 1.5), abs=0.1)

    page.route("**/api/**", lambda route: route.fulfill(status=429, body="<h1>A proxy</h1>"))
    page.reload()
    expect(page.locator("main")).to_contain_text("The server answered 429")
