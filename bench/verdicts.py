"""The command line and the closing table of a benchmark that has targets."""

import argparse
from collections.abc import Callable
from typing import NamedTuple

from processes import CommandError
from report import hardware, note, print_table


class Verdict(NamedTuple):
    measure: str
    figure: str
    target: str = "none"
    is_met: bool = True


def parse_with_pairs(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds the flag that every benchmark has, and reads the command line."""
    parser.add_argument("--pairs", type=int, default=5, help="runs of each contender (default: 5)")
    options = parser.parse_args()
    if options.pairs < 1:
        parser.error("--pairs must be at least 1")
    return options


def run_benchmark(description: str | None, measure: Callable[[int], list[Verdict]]) -> int:
    """Calls `measure` with the number of turns, and returns the exit code."""
    options = parse_with_pairs(argparse.ArgumentParser(description=description))
    try:
        verdicts = measure(options.pairs)
    except CommandError as error:
        note(f"error: {error}")
        return 1
    cells = [[it.measure, it.figure, it.target, "yes" if it.is_met else "NO"] for it in verdicts]
    if cells:
        print_table([["Measure", "Median (range)", "Target", "Met"], *cells])
    print(f"\n{hardware()}.")
    return 0 if all(verdict.is_met for verdict in verdicts) else 1
