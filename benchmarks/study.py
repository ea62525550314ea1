"""Measure one of the figures of docs/benchmarks.md, and print it as a table.

    python benchmarks/study.py parts --data-dir data/

The studies that compare with CatBoost or LightGBM need the `peers` extra.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from harness import InputError
from harness.fitting import limited_threads
from harness.study import STUDIES, Tables, print_rows

# Importing a module adds its studies to STUDIES.
from studies import children, generated, parts, rules, scale, serving, speed, tasks, workplace  # noqa: F401


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:18}{summary}" for name, (summary, _) in STUDIES.items()),
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("study", choices=STUDIES, metavar="STUDY", help="one of those below")
    parser.add_argument(
        "--data-dir", type=Path, default=Path("data"), help="of fetch_tables.py (default: data)"
    )
    parser.add_argument("--datasets", help="comma-separated names, in place of the study's own tables")
    args = parser.parse_args(argv)
    try:
        with limited_threads(1):
            print_rows(STUDIES[args.study].run(Tables(args.data_dir, args.datasets)))
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
