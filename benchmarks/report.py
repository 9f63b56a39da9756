"""The report against one floor, and against `blunt cost`: python benchmarks/report.py FOLDER"""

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


def seconds(words):
    """The first run may compile."""
    return min(timed(command, *words)[1] for _ in range(2))


def compare(name, other, report, most):
    one = seconds(other)
    page = seconds(report)
    print(
        f"{name}: {other[0]} {one:.1f} s, report {page:.1f} s, {page / one:.1f} times: "
        f"{verdict(page <= most * one)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        output = ("-o", scratch / "report.html")
        for file, label, ignored in (
            ("spambase.data", "57", ()),
            ("phishing.csv.gz", "status", ("--ignore", "url")),
        ):
            data = (folder / file, "--label", label)
            budget = ("--scale", "range", "--norm", "linf", "--budget", "0.03")
            compare(file, ("floor", *data, *ignored, *budget), ("report", *data, *output), most=8)

        command("demo", "--payments", scratch)
        model = scratch / "model.skops"
        data = (scratch / "test.parquet", "--label", "is_fraud", "--max-fpr", "0.001")
        data += ("--budget-file", scratch / "budget.toml")
        report = ("report", *data, "--model", model, *output)
        compare("payments", ("cost", model, *data), report, most=3)


if __name__ == "__main__":
    main()
