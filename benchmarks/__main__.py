"""`make bench BENCH_ARGS="interfaces --sizes small medium"`. Results go to bench-output/."""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path

from . import evidence, interfaces, peers, sparse, targets, truth
from .inputs import SIZES

SUITES = ("interfaces", "peers", "sparse", "targets", "evidence", "truth")


def rows_of(suite: str, options: argparse.Namespace) -> Iterator[dict[str, object]]:
    def wanted(name: str) -> bool:
        return not options.only or name in options.only

    if suite == "interfaces":
        return interfaces.measure(options.folder, options.sizes, options.through, wanted)
    if suite == "peers":
        return peers.measure(options.sizes, wanted)
    if suite == "sparse":
        return sparse.measure(options.folder, wanted)
    jobs = {"targets": targets, "evidence": evidence, "truth": truth}[suite].JOBS
    return (row for job in jobs if wanted(job.__name__) for row in job())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--sizes", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--through", nargs="+", choices=["api", "cli"], default=["api", "cli"])
    parser.add_argument("--only", nargs="+", help="names of actions, jobs or sparse tables")
    parser.add_argument("--folder", type=Path, default=Path("bench-output"))
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    options.folder.mkdir(exist_ok=True)
    for suite in options.suites or SUITES:
        with open(options.folder / f"{suite}.tsv", "w", newline="") as file:
            writer, header = csv.writer(file, delimiter="\t"), None
            for row in rows_of(suite, options):
                if header != list(row):
                    writer.writerow(header := list(row))
                    print(*header, sep="\t")
                writer.writerow(row.values())
                print(*row.values(), sep="\t", flush=True)


main()
