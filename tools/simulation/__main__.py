import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from simulation.run import simulate
from tables import print_table

FAULTS_A_RUN = 2500  # about three months


def main(faults: int = 10_000, seed: int = 0) -> None:
    sizes = [min(FAULTS_A_RUN, faults - done) for done in range(0, faults, FAULTS_A_RUN)]
    with ProcessPoolExecutor() as pool:
        outcomes = list(pool.map(simulate, sizes, range(seed, seed + len(sizes))))
    print_table([["fault", "times"], *sum((each.faults for each in outcomes), Counter()).most_common()])
    print_table([["checked", "times"], *sorted(sum((each.checked for each in outcomes), Counter()).items())])
    errors = [error for each in outcomes for error in each.errors]
    print(
        f"{len(outcomes)} runs, {sum(each.days for each in outcomes):.0f} days, {len(errors)} errors",
        *errors[:40],
        sep="\n",
    )
    sys.exit(bool(errors))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
