"""The whole report against one floor, as commands: python benchmarks/report.py FOLDER"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import timed, verdict


def command(*words):
    subprocess.run(
        [Path(sys.executable).with_name("blunt"), *words], check=True, capture_output=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    data = (parser.parse_args().folder / "spambase.data", "--label", "57")
    floor = ("floor", *data, "--scale", "range", "--norm", "linf", "--budget", "0.03")
    with tempfile.TemporaryDirectory() as folder:
        report = ("report", *data, "-o", Path(folder, "report.html"))
        # The first run of each may compile.
        one, page = (min(timed(command, *words)[1] for _ in range(2)) for words in (floor, report))
    print(f"Spambase: floor {one:.1f} s, report {page:.1f} s")
    print(f"  {page / one:.1f} times as long (target 30: {verdict(page <= 30 * one)})")


if __name__ == "__main__":
    main()
