"""`challenge` and `serve`, as an operator runs them."""

import io
import json
import zipfile

from click.testing import CliRunner
from playwright.sync_api import expect

from app.core.storage import storage
from segboard.cli import main
from tests.processes import Installation
from tests.server.site import CASES, masks, write_folder

BRATS_ENTRIES = ("hnfnetv1", "isen", "sanet0", "scan", "yixinmpl")


def run(*arguments):
    return CliRunner().invoke(main, map(str, arguments), catch_exceptions=False)


def zipped(folder):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as members:
        for path in sorted(folder.iterdir()):
            members.write(path, f"{folder.name}/{path.name}")
    return packed.getvalue()


def test_five_real_entries_give_the_leaderboard_that_the_command_computes(
    data, tmp_path, open_page
):
    brats, protocol = data / "brats", ("--protocol", "iac-brats")
    expected = {}
    for team in BRATS_ENTRIES:
        scored = run("score", brats / "reference", brats / team, *protocol, "--json", "--jobs", 1)
        expected[team] = {
            metric: {region: round(value, 4) for region, value in row.items()}
            for metric, row in json.loads(scored.stdout)["summary"].items()
        }
    with Installation(tmp_path) as server:
        server.serve()
        server.command("challenge", "create", "test", *protocol, "--reference", brats / "reference")
        for team in BRATS_ENTRIES:
            token = json.loads(run("user", "add", team, "--json").stdout)["token"]
            user = {"Authorization": f"Bearer {token}"}
            assert (
                server.outcome(user, server.submit(user, zipped(brats / team)))["status"]
                == "scored"
            )
        entries = server.http.get("/api/v1/challenges/test/phases/main/leaderboard").json()[
            "entries"
        ]
        assert {entry["team"]: entry["summary"] for entry in entries} == expected
        best_first = sorted(expected, key=lambda team: -expected[team]["soft_dice"]["mean"])
        assert [(entry["rank"], entry["team"]) for entry in entries] == [*enumerate(best_first, 1)]

        page = open_page(server.url)
        page.goto("/sign-up?next=/challenges/test/phases/main/submit")
        page.get_by_label("Name").fill("browser")
        page.get_by_label("Email").fill("browser@example.org")
        page.get_by_label("Password").fill("a long enough phrase")
        page.get_by_role("button", name="Create account").click()
        file = {"name": "isen.zip", "mimeType": "application/zip", "buffer": zipped(brats / "isen")}
        page.get_by_label("Predictions").set_input_files(file)
        page.get_by_role("button", name="Upload and score").click()
        page.get_by_role("region", name="Each region").wait_for()
        page.get_by_role("link", name="Leaderboard", exact=True).click()
        for value in expected["isen"]["soft_dice"].values():
            expect(page.get_by_role("row", name="browser").first).to_contain_text(f"{value:.4f}")


def test_a_refused_reference_creates_nothing_and_a_good_one_keeps_only_its_masks(tmp_path):
    named = {f"{case}_seg": mask for case, mask in masks().items()}
    folder = write_folder(tmp_path / "reference", named | {"case_01_t1": masks()[CASES[0]] * 80})
    (tmp_path / "cases.csv").write_bytes(b"\xef\xbb\xbfcase;site\r\ncase_01;A\r\ncase_02;B\r\n")
    create = ("challenge", "create", "test", "--reference", folder, "--protocol")
    with Installation(tmp_path / "server"):
        refused = run(*create, "kits19")
        assert (refused.exit_code, "case_06_seg.nii.gz" in refused.stderr) == (1, True)
        assert "no user named" in run(*create, "iac-acdc", "--owner", "nobody").stderr
        assert list(storage().files()) == []

        assert (
            "2 public cases" in run(*create, "iac-acdc", "--cases", tmp_path / "cases.csv").stdout
        )
        (source,) = storage().files("sources")
        with storage().open(source.key) as file:
            assert zipfile.ZipFile(file).namelist() == ["case_01_seg.nii.gz", "case_02_seg.nii.gz"]
        assert "is taken" in run(*create, "iac-acdc").stderr


def test_a_definition_and_its_masks_are_loaded_by_command(tmp_path):
    definition = tmp_path / "challenge.toml"
    definition.write_text(
        'slug = "test"\n[[phases]]\nslug = "final"\nscoring.protocol = "iac-kits"'
    )
    load = (
        "challenge",
        "load",
        "test",
        "final",
        "--reference",
        write_folder(tmp_path / "m", masks()),
    )
    with Installation(tmp_path / "server") as server:
        said = [run("challenge", "apply", definition).stdout for _ in range(2)]
        assert said == ["Created /challenges/test\n", "Updated /challenges/test\n"]
        assert "version 1 is live, with 6 public cases under iac-kits" in run(*load).stdout
        assert "version 2 is live" in run(*load, "--protocol", "iac-acdc").stdout
        server.add_user("helper")
        run("challenge", "add-organizer", "test", "helper")
        assert len(server.query("SELECT * FROM organizers")) == 1


def test_masks_are_not_loaded_into_a_storage_that_the_server_does_not_use(tmp_path):
    options = "--protocol", "iac-acdc", "--reference", write_folder(tmp_path / "m", masks())
    with Installation(tmp_path) as server:
        server.command("challenge", "create", "one", *options)
    with Installation(tmp_path, storage_url=(tmp_path / "elsewhere").as_uri()):
        refused = run("challenge", "create", "two", *options)
        assert (refused.exit_code, "SEGBOARD_STORAGE_URL" in refused.stderr) == (1, True)
        assert not storage().root.exists()
