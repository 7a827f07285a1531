"""The benchmarks print Markdown tables, ready for the docs."""

from collections.abc import Iterable


def print_table(rows: Iterable[list]) -> None:
    """The first row is the header. Each row is printed as soon as it is measured."""
    for n, row in enumerate(rows):
        print("| " + " | ".join(map(str, row)) + " |" + ("\n" + "|---" * len(row) + "|") * (n == 0), flush=True)
    print()
