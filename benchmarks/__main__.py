"""Run benchmarks, and write their tables into the performance page.

python -m benchmarks [NAME...]
"""

import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
SECTION = re.compile(r"<!-- benchmarks\.(\w+) -->\n.*?<!-- end -->", re.DOTALL)


def write_section(name: str, tables: str) -> None:
    def filled(section: re.Match[str]) -> str:
        new = f"<!-- benchmarks.{name} -->\n\n{tables.strip()}\n\n<!-- end -->"
        return new if section[1] == name else section[0]

    PAGE.write_text(SECTION.sub(filled, PAGE.read_text(encoding="utf-8")), encoding="utf-8")


def main() -> None:
    known = SECTION.findall(PAGE.read_text(encoding="utf-8"))
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from {', '.join(known)}.")
    for name in sys.argv[1:] or known:
        print(f"Running {name}", file=sys.stderr)
        command = [sys.executable, "-m", f"benchmarks.{name}"]
        write_section(name, subprocess.check_output(command, text=True))


if __name__ == "__main__":
    main()
