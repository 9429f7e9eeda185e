"""The manual's pages, by name."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = {page.stem.lower(): page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TEXTS = {name: page.read_text(encoding="utf-8") for name, page in PAGES.items()}
