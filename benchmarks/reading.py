"""A million rows of 30 columns against `polars.read_csv`: python benchmarks/reading.py"""

import tempfile
import threading
from pathlib import Path

import numpy as np
import polars as pl
from measure import timed, verdict

from blunt.io.files import read_table
from blunt.io.table import Reading

ROWS = 1_000_000
COLUMNS = 30


def own_memory():
    """Without the pages of the mapped file, which belong to the system's cache."""
    return 1024 * int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0])


def peak_while(call, *arguments):
    done = threading.Event()
    seen = [own_memory()]

    def watch():
        while not done.wait(0.005):
            seen.append(own_memory())

    threading.Thread(target=watch).start()
    call(*arguments)
    done.set()
    return max(seen) - seen[0]


def write(path):
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for part in range(100):
            table = pl.DataFrame(rng.normal(size=(ROWS // 100, COLUMNS)).round(6), orient="row")
            labels = pl.Series(rng.choice(["fraud", "honest"], len(table)))
            table.with_columns(kind=labels).write_csv(file, include_header=part == 0)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        write(path)
        reading = Reading(label="kind")
        memory = peak_while(read_table, path, reading) / (8 * ROWS * COLUMNS)
        seconds = min(timed(read_table, path, reading)[1] for _ in range(3))
        peer = min(timed(pl.read_csv, path)[1] for _ in range(3))
    print(f"{seconds:.2f} s, {seconds / peer:.1f} times Polars: {verdict(seconds <= 3 * peer)}")
    print(f"{memory:.1f} times the array's memory: {verdict(memory <= 3)}")


if __name__ == "__main__":
    main()
