"""Measures training beside its peers. Exits with 1 if a target is missed or the losses disagree."""

# Nothing here imports PyTorch: pages shared with this process would lower the peer's PSS.

import argparse
import os
import statistics
import sys
import time
from dataclasses import dataclass

from comparisons import Comparison, save_comparisons
from contenders import CONTENDERS, SCRIPTS, Result, package_version, run_pytorch, run_shoal
from processes import CommandError, run_together
from report import hardware, note, print_table, spread
from verdicts import parse_with_pairs
from workloads import WORKLOADS, Workload

SHOAL, ALLREDUCE, BF16, EAGER, DDP = "shoal", "allreduce", "bf16", "eager", "ddp"
OURS = (SHOAL, ALLREDUCE, BF16)
PYTORCH = (EAGER, DDP, "compile")
# Adam and Adagrad amplify rounding, so correct runs drift apart.
LOSS_TOLERANCE = 0.1

Rounds = dict[str, list[Result]]  # By contender.


@dataclass(frozen=True)
class Row:
    measure: str
    ours: str
    beside: str
    ratio: str
    target: str
    met: bool


def entrants(workload: Workload, wanted: list[str]) -> list[str]:
    able = {*OURS, *PYTORCH, *workload.own_targets}
    return [name for name in CONTENDERS if name in able and name in wanted]


def alternate(workload: Workload, names: list[str], pairs: int) -> Rounds:
    rounds: Rounds = {name: [] for name in names}
    for index in range(pairs):
        for name in names:
            os.sync()  # One run's write-back must not slow the next.
            start = time.monotonic()
            result = CONTENDERS[name].run(workload)
            rounds[name].append(result)
            note(
                f"{workload.name} {index + 1}/{pairs}: {CONTENDERS[name].title}, "
                f"{rate(result.samples_per_second)} samples/s, loss {result.loss:.4f}, "
                f"{time.monotonic() - start:.0f} s in all"
            )
    return rounds


def rate(samples_per_second: float) -> str:
    return f"{samples_per_second:,.{0 if samples_per_second >= 100 else 1}f}"


def median_speed(runs: list[Result]) -> float:
    return statistics.median(run.samples_per_second for run in runs)


def median_loss(runs: list[Result]) -> float:
    return statistics.median(run.loss for run in runs)


def speed_ratios(ours: list[Result], theirs: list[Result]) -> list[float]:
    pairs = zip(ours, theirs, strict=True)
    return [own.samples_per_second / other.samples_per_second for own, other in pairs]


def speed_row(measure: str, rounds: Rounds, ours: str, peer: str, least: float | None) -> Row:
    ratios = speed_ratios(rounds[ours], rounds[peer])
    return Row(
        f"{measure}, samples/s",
        rate(median_speed(rounds[ours])),
        f"{CONTENDERS[peer].title} {rate(median_speed(rounds[peer]))}",
        spread(ratios),
        f"at least {least}" if least else "none",
        statistics.median(ratios) >= (least or 0),
    )


def speed_rows(workload: Workload, rounds: Rounds) -> list[Row]:
    rows = []
    if SHOAL in rounds:
        targets = {name: least for name, least in workload.own_targets.items() if name in rounds}
        if others := [name for name in PYTORCH if name in rounds and name not in targets]:
            fastest = max(others, key=lambda name: median_speed(rounds[name]))
            targets = {fastest: workload.least_speed_ratio, **targets}
        rows += [speed_row(workload.name, rounds, SHOAL, *target) for target in targets.items()]
    if ALLREDUCE in rounds and DDP in rounds:
        measure = f"{workload.name} with allreduce"
        rows.append(speed_row(measure, rounds, ALLREDUCE, DDP, workload.least_allreduce_ratio))
    if BF16 in rounds and SHOAL in rounds:
        rows.append(speed_row(f"{workload.name} in bf16", rounds, BF16, SHOAL, None))
    return rows


def loss_row(workload: Workload, rounds: Rounds) -> Row:
    """The first contender, which is Shoal if it ran, beside the one whose loss differs most."""
    losses = {name: median_loss(runs) for name, runs in rounds.items()}
    first, *others = losses
    furthest = max(others, key=lambda name: abs(losses[first] / losses[name] - 1))
    ratio = losses[first] / losses[furthest]
    return Row(
        f"{workload.name}, mean loss",
        f"{losses[first]:.4f}" if first in OURS else "",
        f"{CONTENDERS[furthest].title} {losses[furthest]:.4f}",
        f"{ratio:.2f}",
        f"{1 - LOSS_TOLERANCE:g} to {1 + LOSS_TOLERANCE:g}",
        # Not `ratio` alone: max() passes over a loss that is not a number.
        all(abs(losses[first] / losses[name] - 1) <= LOSS_TOLERANCE for name in others),
    )


def memory_row(workload: Workload, greatest_ratio: float) -> Row:
    note(f"{workload.name}: measuring memory")
    ours = run_shoal(workload, watch_memory=True).peak_bytes
    theirs = run_pytorch(workload, watch_memory=True).peak_bytes
    return Row(
        f"{workload.name}, peak MB",
        f"{ours / 1e6:,.0f}",
        f"{CONTENDERS[EAGER].title} {theirs / 1e6:,.0f}",
        f"{ours / theirs:.2f}",
        f"at most {greatest_ratio}",
        ours / theirs <= greatest_ratio,
    )


def compare(workload: Workload, rounds: Rounds) -> list[Comparison]:
    """With every peer: a target against the fastest of several holds against each of them."""
    return [
        Comparison(
            CONTENDERS[name].title,
            speed_ratios(rounds[SHOAL], runs),
            workload.own_targets.get(name, workload.least_speed_ratio),
        )
        for name, runs in rounds.items()
        if name not in OURS
    ]


def measure(workload: Workload, options: argparse.Namespace) -> tuple[Rounds, list[Row]]:
    note(f"{workload.name}: generating data and model in {workload.folder}")
    run_together([[sys.executable, SCRIPTS / "generate.py", workload.name]])
    rounds = alternate(workload, entrants(workload, options.only), options.pairs)
    if SHOAL in rounds and (comparisons := compare(workload, rounds)):
        save_comparisons("train", workload.name, comparisons)
    rows = speed_rows(workload, rounds)
    if len(rounds) > 1:
        rows.append(loss_row(workload, rounds))
    if workload.greatest_memory_ratio and {SHOAL, EAGER} <= rounds.keys() and options.memory:
        rows.append(memory_row(workload, workload.greatest_memory_ratio))
    return rounds, rows


def print_medians(results: dict[str, Rounds]) -> None:
    cells = [["Workload", "Contender", "Samples/s", "Mean loss"]]
    for workload, rounds in results.items():
        for name, runs in rounds.items():
            speed, loss = rate(median_speed(runs)), f"{median_loss(runs):.4f}"
            cells.append([workload, CONTENDERS[name].title, speed, loss])
    print_table(cells)


def print_rows(rows: list[Row]) -> None:
    cells = [["Measure", "Shoal", "Beside", "Ratio (range)", "Target", "Met"]]
    for row in rows:
        verdict = "yes" if row.met else "NO"
        cells.append([row.measure, row.ours, row.beside, row.ratio, row.target, verdict])
    print_table(cells)


def contender_names(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in CONTENDERS]:
        choices = ", ".join(CONTENDERS)
        raise argparse.ArgumentTypeError(f"unknown contender '{unknown[0]}': choose from {choices}")
    return names


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", choices=WORKLOADS, help="default: all")
    parser.add_argument(
        "--only",
        type=contender_names,
        default=list(CONTENDERS),
        metavar="NAME,...",
        help=f"contenders, from {', '.join(CONTENDERS)} (default: all)",
    )
    parser.add_argument(
        "--no-memory", dest="memory", action="store_false", help="leave out the runs for memory"
    )
    return parser


def main() -> int:
    parser = make_parser()
    options = parse_with_pairs(parser)
    workloads = [WORKLOADS[options.workload]] if options.workload else list(WORKLOADS.values())
    workloads = [workload for workload in workloads if entrants(workload, options.only)]
    if not workloads:
        parser.error(f"no contender of --only runs {options.workload}")
    entered = [CONTENDERS[name] for it in workloads for name in entrants(it, options.only)]
    for contender in entered:
        if not contender.program.exists():
            parser.error(f"{contender.program} is missing: run this through ./dev bench")

    results, rows = {}, []
    try:
        for workload in workloads:
            results[workload.name], new_rows = measure(workload, options)
            rows += new_rows
    except CommandError as error:
        note(f"error: {error}")
        return 1
    print_medians(results)
    if rows:
        print()
        print_rows(rows)
    peers = {contender.package: contender for contender in entered if contender.package}
    facts = [hardware(), *map(package_version, peers.values())]
    print(f"\n{'; '.join(facts)}. Medians of {options.pairs} alternated runs.")
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
