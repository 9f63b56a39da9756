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
    folder = parser.parse_args().folder
    for file, label, ignored in (
        ("spambase.data", "57", ()),
        ("phishing.csv.gz", "status", ("--ignore", "url")),
    ):
        data = folder / file, "--label", label
        floor = ("floor", *data, *ignored, "--scale", "range", "--norm", "linf", "--budget", "0.03")
        with tempfile.TemporaryDirectory() as pages:
            report = ("report", *data, "-o", Path(pages, "report.html"))
            # The first run of each may compile.
            one, page = (
                min(timed(command, *words)[1] for _ in range(2)) for words in (floor, report)
            )
        print(
            f"{file}: floor {one:.1f} s, report {page:.1f} s, {page / one:.1f} times: "
            f"{verdict(page <= 8 * one)}"
        )


if __name__ == "__main__":
    main()
