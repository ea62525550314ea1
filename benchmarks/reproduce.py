"""Repeat an experiment of the NPT paper (Kossen et al., 2021) or the Set Transformer's (Lee et al., 2019).

    python benchmarks/reproduce.py lookup --data-dir TABLES --out pictures/

Each experiment is a file in `papers/`, which opens with its set-up and its departures from the paper.
"""

import argparse
import contextlib
import importlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from harness import InputError
from harness.study import print_rows
from papers import Options

from npt_sklearn._hardware import torch_settings

EXPERIMENTS = (
    "lookup",
    "corruption",
    "large-batches",
    "tables",
    "step-time",
    "max-regression",
    "mixture",
    "counting",
    "anomaly",
    "point-clouds",
)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=EXPERIMENTS)
    parser.add_argument("--data-dir", type=Path, help="parquet or CSV tables, target last; else from OpenML")
    parser.add_argument("--json", action="store_true", help="print one JSON object, not Markdown tables")
    parser.add_argument("--quick", action="store_true", help="a smoke run, whose figures mean nothing")
    parser.add_argument("--out", type=Path, help="a folder for NAME.json and the picture, NAME.png")
    args = parser.parse_args(argv)

    torch.manual_seed(0)
    experiment = importlib.import_module(f"papers.{args.name.replace('-', '_')}")
    try:
        if args.out:
            args.out.mkdir(parents=True, exist_ok=True)  # now, so that a bad path does not cost a whole run
        with contextlib.redirect_stdout(sys.stderr), torch_settings(n_jobs=1):  # so that times compare
            report = experiment.run(Options(args.data_dir, args.quick))
    except (InputError, OSError) as error:
        parser.error(str(error))

    figures = json.dumps(report.headline | {"quick": args.quick} | report.tables)
    if args.json:
        print(figures)
    else:
        for title, rows in {args.name: [report.headline], **report.tables}.items():
            print(f"\n## {title}\n")
            print_rows(rows)
    if args.out:
        (args.out / f"{args.name}.json").write_text(figures + "\n")
        if report.picture:
            report.picture.savefig(args.out / f"{args.name}.png", dpi=110)


if __name__ == "__main__":
    main()
