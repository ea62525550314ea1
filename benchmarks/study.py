"""Measure one of the figures of docs/benchmarks.md, and print it as a table.

    python benchmarks/study.py parts --data-dir data/

With `--out benchmarks/scores/studies`, publish.py then writes the table into the page.
The studies that compare with CatBoost or LightGBM need the `peers` extra.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from harness.fitting import limited_threads
from harness.local import SUFFIXES, load_table
from harness.scores import save_study
from harness.study import STUDIES, Split, print_rows

# Importing a module adds its studies to STUDIES.
from studies import children, entities, generated, parts, scale, serving, tasks, workplace  # noqa: F401


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:18}{each.measure.__doc__}" for name, each in STUDIES.items()),
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("study", choices=STUDIES, metavar="STUDY", help="one of those below")
    parser.add_argument(
        "--data-dir", type=Path, default=Path("data"), help="of fetch_tables.py (default: data)"
    )
    parser.add_argument("--datasets", help="comma-separated names, in place of the study's own tables")
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write STUDY.csv there")
    args = parser.parse_args(argv)
    measure, tables = STUDIES[args.study]
    names = [name.strip() for name in (args.datasets or tables).split(",")] if tables else []
    # Where two folders have a table of one name, the first in the alphabet wins.
    paths = {
        path.stem: path for path in sorted(args.data_dir.rglob("*"), reverse=True) if path.suffix in SUFFIXES
    }
    if absent := [name for name in names if name not in paths]:
        parser.error(f"{args.data_dir} has no table {absent[0]}. Set --data-dir, or choose with --datasets.")
    rows = ({"table": name} | row for name in names for row in measure(Split(load_table(paths[name]))))
    with limited_threads(1):
        printed = print_rows(rows if tables else measure())
    if args.out:
        save_study(args.out / f"{args.study}.csv", printed)


if __name__ == "__main__":
    main()
