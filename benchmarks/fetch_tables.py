"""Download the public tables behind the docs' figures, and build the folders that the benchmarks read.

    python benchmarks/fetch_tables.py data/

That makes the folders everyday, classic, workplace, nested, panels, survival, entities, text and papers
in data/, and keeps the sources in downloads.
Each table is its authors' work, under their terms: see public_tables/sources.toml.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pooch
import pyarrow as pa
import pyarrow.parquet as pq
from harness import InputError, describe
from public_tables.nested_recipes import NESTED_RECIPES
from public_tables.panel_recipes import PANEL_RECIPES
from public_tables.recipes import RECIPES, SURVIVAL_RECIPES
from public_tables.sources import GITHUB, GITHUB_ARCHIVES, SOURCES

BY_FOLDER: dict[str, Any] = {"nested": NESTED_RECIPES, "panels": PANEL_RECIPES, "survival": SURVIVAL_RECIPES}


def build(name: str, out: Path, server: str) -> None:
    source = SOURCES[name]
    files = source.fetch(server, out / "downloads")
    for folder in source.folders:
        table = BY_FOLDER.get(folder, RECIPES)[name](*files)
        (out / folder).mkdir(parents=True, exist_ok=True)
        unfinished = out / folder / f".{name}"  # The benchmarks pass over hidden files.
        if isinstance(table, pa.Table):
            pq.write_table(table, unfinished)
        else:
            table.to_parquet(unfinished)
        unfinished.replace(out / folder / f"{name}.parquet")
    print(f"{name}: {len(table):,} rows, from {source.credit}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path, help="the folder to build")
    parser.add_argument("--datasets", help="comma-separated names; by default all")
    parser.add_argument(
        "--server",
        default=GITHUB,
        help=f"a mirror with the same paths as %(default)s\nand, for icu and qm7, as {GITHUB_ARCHIVES}",
    )
    args = parser.parse_args(argv)
    names = [name.strip() for name in args.datasets.split(",")] if args.datasets else list(SOURCES)
    if unknown := [name for name in names if name not in SOURCES]:
        parser.error(f"There is no table {unknown[0]!r}. Choose from {', '.join(SOURCES)}.")

    pooch.get_logger().setLevel("WARNING")
    failed = []
    for name in names:
        try:
            build(name, args.out, args.server)
        except (InputError, OSError) as error:
            print(f"{name} was not built. {describe(error)}", file=sys.stderr)
            failed.append(name)
    if failed:
        print(
            f"Built {len(names) - len(failed)} of {len(names)}, but not {', '.join(failed)}.", file=sys.stderr
        )
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
