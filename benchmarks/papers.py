"""Each paper's experiment on the nearest real data: the published figure, ours, and the ensemble's.

python -m benchmarks.papers turk garcia wang arehart --weights 'build/without-{fold}'
"""

import argparse
import os
import time
from importlib import import_module

FOLDS = {"turk": "america", "garcia": "europe", "wang": "america", "arehart": "america"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("papers", nargs="*", metavar="PAPER", help=", ".join(FOLDS))
    parser.add_argument(
        "--weights",
        help="Pretrained weights that never saw the place, with {fold} for america or europe. "
        "Without them the ensemble is left out, as the shipped ones saw some of this data.",
    )
    parser.add_argument("--prophet", metavar="PYTHON", help="A Python that has Prophet installed.")
    arguments = parser.parse_args()
    if unknown := set(arguments.papers) - set(FOLDS):
        parser.error(f"there is no paper {unknown.pop()!r}")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from benchmarks.experiments.common import Peers

    for paper in arguments.papers or FOLDS:
        if arguments.weights:
            os.environ["WARDCAST_WEIGHTS"] = arguments.weights.format(fold=FOLDS[paper])
        peers = Peers(ensemble=bool(arguments.weights), prophet=arguments.prophet)
        wall, cpu = time.perf_counter(), time.process_time()
        print(f"\n## {paper}\n\n| Figure | Published | Ours | Ensemble |\n|---|---|---|---|")
        for figure in import_module(f"benchmarks.experiments.{paper}").compute_figures(peers):
            print(figure.format_markdown(), flush=True)
        print(f"\n{time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU")


if __name__ == "__main__":
    main()
