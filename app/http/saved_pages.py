"""Turning a page of the server into a file that works without it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from html.parser import HTMLParser
from urllib.parse import quote, urlencode, urljoin, urlsplit

Attributes = dict[str, str | None]
FileOf = Callable[[str], str | None]
"""Gives the file of an address, or None if it is not saved."""

ELSEWHERE = re.compile(r"[a-z][a-z\d+.-]*:|//|#", re.IGNORECASE)
# A link of these classes, or in a menu, is no use as plain text.
CONTROLS = {"button", "download"}


def saved_page(html: str, address: str, file_of: FileOf) -> str:
    """Links lead to files, or nowhere. Forms go, but one that offers one choice becomes links."""
    rewriter = _Rewriter(address, file_of)
    rewriter.feed(html)
    rewriter.close()
    return "".join(rewriter.written)


@dataclass
class _Form:
    action: str
    is_get: bool
    hidden: list[tuple[str, str]] = field(default_factory=list)
    selects: list[str] = field(default_factory=list)
    label: str = ""
    options: list[tuple[Attributes, str]] = field(default_factory=list)


class _Rewriter(HTMLParser):
    def __init__(self, address: str, file_of: FileOf) -> None:
        super().__init__()
        self.address, self.file_of = address, file_of
        self.written: list[str] = []
        self.form: _Form | None = None
        self.open_tag: tuple[str, Attributes] = "", {}
        self.menus = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        self.open_tag = tag, attributes
        name, value = attributes.get("name") or "", attributes.get("value") or ""
        if tag == "form":
            is_get = attributes.get("method", "get") == "get"
            self.form = _Form(attributes.get("action") or "", is_get)
        elif self.form is None:
            self.menus += tag == "nav"
            self.written.append(self._tag(tag, attributes))
        elif tag == "select":
            self.form.selects.append(name)
        elif attributes.get("type") == "hidden":
            self.form.hidden.append((name, value))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self.open_tag = "", {}
        if self.form is None:
            self.menus -= tag == "nav"
            self.written.append(f"</{tag}>")
        elif tag == "form":
            form, self.form = self.form, None
            if form.is_get and len(form.selects) == 1:
                self._write_choice(form)

    def handle_data(self, data: str) -> None:
        tag, attributes = self.open_tag
        if self.form is None:
            self.written.append(escape(data, quote=False))
        elif tag == "label":
            self.form.label += data
        elif tag == "option":
            self.form.options.append((attributes, data))

    def handle_decl(self, decl: str) -> None:
        self.written.append(f"<!{decl}>")

    def _tag(self, tag: str, attributes: Attributes) -> str:
        key = "src" if "src" in attributes else "href"
        link = attributes.get(key)
        if not link or ELSEWHERE.match(link):
            return self.get_starttag_text() or ""
        return self._linked(tag, attributes, key, link)

    def _linked(self, tag: str, attributes: Attributes, key: str, link: str) -> str:
        _, _, path, query, fragment = urlsplit(urljoin(self.address, quote(link, "/?#&=+%")))
        address = f"{path}?{query}"
        kept = {name: value for name, value in attributes.items() if name != key}
        if file := self.file_of(address):
            kept[key] = f"{file}#{fragment}".removesuffix("#")
            kept |= {"download": ""} if tag == "a" and not file.endswith(".html") else {}
        elif "brand" not in (classes := (kept.get("class") or "").split()):
            kept |= {"hidden": ""} if self.menus or CONTROLS.intersection(classes) else {}
        written = "".join(f' {name}="{escape(value or "")}"' for name, value in kept.items())
        return f"<{tag}{written}>"

    def _write_choice(self, form: _Form) -> None:
        path, _, fragment = form.action.partition("#")
        self.written.append(f'<div class="actions">{escape(form.label)}')
        for option, text in form.options:
            query = urlencode([*form.hidden, (form.selects[0], option.get("value") or text)])
            attributes: Attributes = {"class": "button small"}
            attributes |= {"aria-current": "true"} if "selected" in option else {}
            link = self._linked("a", attributes, "href", f"{path}?{query}#{fragment}")
            self.written.append(f"{link}{escape(text)}</a>")
        self.written.append("</div>")
