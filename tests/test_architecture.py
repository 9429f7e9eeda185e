"""The architecture page places every folder of the source."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("top", ["segboard", "app"])
def test_every_package_has_a_row(top):
    page = (ROOT / "docs/architecture.md").read_text()
    section = page.partition(f"`{top}/`")[2].partition("\n## ")[0]
    packages = {init.parent.name for init in (ROOT / top).glob("*/__init__.py")}
    assert packages
    assert {name for name in packages if f"`{name}`" not in section} == set()
