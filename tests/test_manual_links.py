"""The manual names what exists, and its links lead somewhere."""

import re

import click
import pytest

from segboard.cli import main
from tests.manual import PAGES, ROOT, TEXTS

OTHER_PROGRAMS = ("celery", "curl", "docker", "podman")

# The sections that release 0.1.0's pages link to. Copies of those links are out of our hands.
RELEASED_ANCHORS = {
    "readme": "install-and-use",
    "api": "tokens",
    "deployment": "accounts behind-a-tls-proxy settings",
    "inputs": "case-names declarations",
    "library": "model-inputs",
    "organizers": "feedback settings",
    "participants": "from-python teams",
    "protocols": "a-new-metric-in-python clinical-indices empty-masks implantable-adaptive-cells "
    "metrics presets rules-for-every-protocol your-own-protocol",
    "rankings": "the-case-table",
}


def commands(group):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from commands(command) if isinstance(command, click.Group) else [command]


def test_the_manual_names_every_command_and_option_and_no_others():
    manual = "".join(text for page, text in TEXTS.items() if page != "performance")
    spans = re.findall(r"```.*?```|`.*?`", manual, re.DOTALL)
    lines = [line for span in spans for line in span.replace("\\\n", "").splitlines()]
    ours = "\n".join(line for line in lines if not line.lstrip("`").startswith(OTHER_PROGRAMS))
    named = set(re.findall(r"--\w[\w-]*", ours))
    every = list(commands(main))
    spellings = [
        {*each.opts, *each.secondary_opts}
        for command in every
        for each in command.params
        if isinstance(each, click.Option)
    ]
    assert [option for option in spellings if not option & named] == []
    assert named - set().union(*spellings) == set()
    assert [each.name for each in every if not re.search(rf"[ `]{each.name}\b", ours)] == []


def anchors(page):
    text = page.read_text(encoding="utf-8")
    headings = re.findall(r"^#+ (.+)", text, re.MULTILINE)
    made = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
    return made | set(re.findall(r'<a id="(.+?)">', text))


@pytest.mark.parametrize(
    "page", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda page: page.stem
)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
    for path in re.findall(r"`((?:app|docs|segboard|templates|tests)/[\w/.]+)`", text):
        assert (ROOT / path).exists(), path


@pytest.mark.parametrize("page", RELEASED_ANCHORS)
def test_released_links_still_lead_somewhere(page):
    assert set(RELEASED_ANCHORS[page].split()) <= anchors(PAGES[page])


def test_the_readme_lists_every_page():
    unlisted = [page for page in PAGES if f"](docs/{page}.md) |" not in TEXTS["readme"]]
    assert unlisted == ["readme", "glossary"]
