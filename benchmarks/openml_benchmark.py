"""Compare the NPT estimators with their peers on OpenML tasks or local tables.

Run with ``--help``, or read ``docs/benchmark-script.md``.
"""

import sys
from importlib.util import find_spec

REQUIRED = ("dask", "distributed", "matplotlib", "openml", "pandas", "pyarrow", "sklearn", "tqdm")


def main() -> int:
    try:
        for name in REQUIRED:
            if find_spec(name) is None:
                raise ModuleNotFoundError(f"No module named {name!r}")
        from harness import cli

        return cli.main()
    except ImportError as error:
        print(
            f"{error}. This script needs the benchmark extra. In a clone of the project, run:\n"
            '    pip install ".[benchmark]"',
            file=sys.stderr,
        )
        return 2


if __name__ == "__main__":
    sys.exit(main())
