"""The templates of pages and mail, and their filters."""

import re
from datetime import UTC, datetime, timedelta
from threading import Lock

import nh3
from cachetools import LRUCache, cached
from jinja2 import PackageLoader
from markdown_it import MarkdownIt
from markupsafe import Markup

from segboard.io import format_table
from segboard.protocols.description import rules_in_words
from segboard.stats.report.environment import template_environment
from segboard.wording import in_words

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
# The label of the form's field for each option that the library's messages name.
OPTION_FIELDS = {
    "--cases": "Use only these cases",
    "--channels": "Channel order",
    "--crop": "Crop",
    "--label-map": "Label map",
    "--layout": "Array layout",
    "--pattern": "File pattern",
    "--reference-pattern": "Reference pattern",
}
_OPTION = re.compile(rf"(?<= )({'|'.join(OPTION_FIELDS)})\b( (?=[\d']|none\b|[cijk]+\b))?")


# Each 1,000 characters take over a millisecond. The size is in characters of HTML.
@cached(LRUCache(2_000_000, getsizeof=lambda html: len(html) + 100), lock=Lock())
def markdown(text: str) -> Markup:
    return Markup(nh3.clean(_MARKDOWN.render(text)))


def utc_text(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def round_up(moment: datetime) -> datetime:
    """For a time that people wait for: at the minute that a text names, it must have come."""
    minute = moment.replace(second=0, microsecond=0)
    return minute if minute == moment else minute + timedelta(minutes=1)


def when(moment: datetime, countdown: bool = False) -> Markup:
    """A time with its zone; the site's script adds the reader's own time and the countdown."""
    return Markup('<time datetime="{}"{}>{}</time>').format(
        moment.isoformat(timespec="seconds"),
        " data-countdown" if countdown else "",
        utc_text(moment),
    )


def for_forms(message: str) -> str:
    """A message of the library, for someone who has a form and no command.

    >>> for_forms("Say how with --label-map, or as with --layout jik.")
    'Say how with “Label map”, or as with “Array layout” set to jik.'
    """
    return _OPTION.sub(
        lambda found: f"“{OPTION_FIELDS[found[1]]}”{' set to ' if found[2] else ''}", message
    )


environment = template_environment(PackageLoader("templates", ""))
environment.globals.update(format_titles=format_table.TITLES, rules_in_words=rules_in_words)
environment.filters.update(
    for_forms=for_forms, in_words=in_words, markdown=markdown, round_up=round_up, when=when
)
