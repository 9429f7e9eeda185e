"""Run one benchmark, and write its tables into the pages that show them.

python -m benchmarks NAME [ITS OPTIONS]
"""

import datetime
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "docs" / "performance.md", ROOT / "benchmarks" / "README.md"]
# A benchmark with tables in several places prints each place's mark before them.
MARK = re.compile(r"<!-- benchmarks\.([\w.]+) -->\n")
SECTION = re.compile(f"{MARK.pattern}.*?<!-- end -->", re.DOTALL)


def write_section(name: str, tables: str, stamp: str) -> None:
    def filled(section: re.Match[str]) -> str:
        new = f"<!-- benchmarks.{name} -->\n\n{tables.strip()}\n\n{stamp}\n\n<!-- end -->"
        return new if section[1] == name else section[0]

    for page in PAGES:
        page.write_text(SECTION.sub(filled, page.read_text(encoding="utf-8")), encoding="utf-8")


def main() -> None:
    marks = (mark for page in PAGES for mark in MARK.findall(page.read_text(encoding="utf-8")))
    known = sorted({mark.partition(".")[0] for mark in marks})
    name, *options = sys.argv[1:] or [""]
    if name not in known:
        sys.exit(f"{__doc__}\nChoose from {', '.join(known)}.")
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True)
    stamp = f"Measured on {datetime.datetime.now(datetime.UTC).date()}, at commit {commit.strip()}."

    command, section, tables = [sys.executable, "-m", f"benchmarks.{name}", *options], name, ""
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as benchmark:
        for line in benchmark.stdout:
            print(line, end="", flush=True)
            if mark := MARK.fullmatch(line):
                write_section(section, tables, stamp)  # at once, since the rest may fail
                section, tables = mark[1], ""
            else:
                tables += line
    if not benchmark.returncode:
        write_section(section, tables, stamp)
    sys.exit(benchmark.returncode)


if __name__ == "__main__":
    main()
