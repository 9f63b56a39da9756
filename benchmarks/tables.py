"""Adult's floor against fitting a random forest: python benchmarks/tables.py FOLDER"""

import argparse
from functools import partial
from pathlib import Path

from measure import measure, verdict


def adult(folder):
    from blunt.io.files import read_table
    from blunt.io.table import Reading

    table = read_table(folder / "adult.data", Reading(label="14"))
    return table.X, table.y


def ours(verb, X, y):
    import blunt

    getattr(blunt, verb)(X, y, blunt.Budget(0.05, norm="linf", scale="range"))


def forest(X, y):
    import polars as pl
    from sklearn.ensemble import RandomForestClassifier

    # Text as codes, which fits faster than one column for each value.
    RandomForestClassifier().fit(X.with_columns(pl.col(pl.String).rank("dense")).to_numpy(), y)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    rows = partial(adult, parser.parse_args().folder)
    peer = measure(forest, rows)
    print(f"Adult, text frozen, linf 0.05 of each range. One random forest: {peer.seconds:.2f} s")
    for verb in ("floor", "attack"):
        mine = measure(partial(ours, verb), rows)
        ratio = mine.seconds / peer.seconds
        peak = mine.total_megabytes
        target = f" (target 3: {verdict(ratio < 3)})" if verb == "floor" else ""
        print(f"  {verb}: {mine.seconds:.2f} s, {ratio:.1f} forests{target}")
        print(f"    {peak:.0f} MB with imports and input (target 1000: {verdict(peak < 1000)})")


if __name__ == "__main__":
    main()
