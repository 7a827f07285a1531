"""Reruns the DSOS paper's Table II, adds MNIST, and draws its figures.

Usage: python tools/paper.py DATA_FOLDER [FIGURE_FOLDER]
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from minisom import MiniSom
from scipy.stats import wilcoxon
from sklearn.metrics import balanced_accuracy_score, pairwise_distances_argmin
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import minmax_scale

import paper_figures
from modeswarm_edge import DSOS
from soinn import ROOM, soinn
from tables import print_table

FOLDS, ORDERS, MNIST_ORDERS, SOM_ORDERS = 5, 30, 5, 2
PUBLISHED = {  # prototypes and balanced accuracy: the full data, SOM, SOINN, DSOS
    "spambase": [(3680, 78.52), (900, 79.46), (431, 80.30), (156, 79.97)],
    "telco_churn": [(5626, 65.14), (900, 67.70), (421, 68.16), (305, 68.69)],
    "mushroom": [(6499, 93.81), (900, 95.17), (382, 91.04), (339, 88.22)],
    "adult": [(26049, 69.62), (900, 70.34), (235, 68.45), (365, 69.26)],
    "bank_marketing": [(32950, 45.21), (900, 51.30), (739, 53.48), (499, 53.03)],
}
Graph = tuple[np.ndarray, np.ndarray]  # prototypes and edges
NO_EDGES = np.empty((0, 2), int)


class Data(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray


def load(folder: Path, name: str) -> Data:
    """One-hot, and scaled to [0, 1]."""
    table = pd.read_csv(folder / f"{name}.csv.gz", na_values=" ").drop(columns="customerID", errors="ignore").dropna()
    labels = table.pop("label").factorize(sort=True)[0]
    return Data(np.ascontiguousarray(minmax_scale(pd.get_dummies(table).astype(float)), "f4"), labels)


def som(rows: np.ndarray) -> Graph:
    model = MiniSom(30, 30, rows.shape[1], sigma=3, random_seed=0)
    model.random_weights_init(rows)
    model.train(rows, len(rows))
    return model.get_weights().reshape(900, -1), NO_EDGES


def dsos(rules: str, capacity: int, rows: np.ndarray) -> Graph:
    swarm = DSOS(rows.shape[1], capacity, rules=rules, ranges=[(0, 1)] * rows.shape[1])
    swarm.learn_many(rows)
    return swarm.prototypes, swarm.edges


def vote(prototypes: np.ndarray, data: Data) -> np.ndarray:
    """Each prototype's commonest label; -1 if no row is nearest to it."""
    votes = np.zeros((len(prototypes), data.labels.max() + 1))
    np.add.at(votes, (pairwise_distances_argmin(data.rows, prototypes.astype("f4")), data.labels), 1)
    return np.where(votes.any(axis=1), votes.argmax(axis=1), -1)


def trials(method: Callable[[np.ndarray], Graph] | None, data: Data, orders: int) -> np.ndarray:
    """(orders, folds, 2): the prototypes, and the balanced accuracy of 1-NN. With no method, the rows themselves."""
    results = np.empty((orders, FOLDS, 2))
    for fold, (train, test) in enumerate(StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(*data)):
        for order in range(orders):
            shuffled = np.random.default_rng(order).permutation(train)
            prototypes, labels = seen = Data(data.rows[shuffled], data.labels[shuffled])
            if method:
                prototypes = method(seen.rows)[0].astype("f4")
                labels = vote(prototypes, seen)
            found = labels[labels >= 0][pairwise_distances_argmin(data.rows[test], prototypes[labels >= 0])]
            results[order, fold] = len(prototypes), 100 * balanced_accuracy_score(data.labels[test], found)
    return results


def versus(ours: np.ndarray, theirs: np.ndarray) -> str:
    """Wilcoxon's signed-rank test at 0.05, over the runs that both have."""
    gaps = (ours[..., 1] - theirs[..., 1] if len(theirs) == 1 else ours[: len(theirs), :, 1] - theirs[..., 1]).ravel()
    return "=" if not gaps.any() or wilcoxon(gaps).pvalue >= 0.05 else "+" if gaps.mean() > 0 else "−"


def table(folder: Path) -> Iterator[list]:
    yield ["set", "", "full data", "SOM", "SOINN", "paper rules", "stream rules"]
    for name in [*PUBLISHED, "mnist"]:
        data, published = load(folder, name), PUBLISHED.get(name)
        orders = ORDERS if published else MNIST_ORDERS
        printed = trials(partial(dsos, "paper", ROOM), data, orders)
        capacity = published[-1][0] if published else int(printed[..., 0].mean())
        baselines = trials(None, data, 1), trials(som, data, SOM_ORDERS), trials(soinn, data, orders)
        runs = *baselines, printed, trials(partial(dsos, "stream", capacity), data, orders)
        cells = [f"{run[..., 0].mean():,.0f} / {run[..., 1].mean():.1f}" for run in runs]
        cells = [
            cell if run is printed else f"{cell} {versus(printed, run)}" for cell, run in zip(cells, runs, strict=True)
        ]
        yield [name, "ours", *cells]
        if published:
            yield ["", "paper", *(f"{count:,} / {accuracy:.1f}" for count, accuracy in published), ""]


def figures(folder: Path, to: Path) -> None:
    methods = {"SOM": som, "SOINN": soinn, "DSOS, paper rules": partial(dsos, "paper", ROOM)}
    methods["DSOS, stream rules"] = partial(dsos, "stream", 499)
    for name, picture in {"bank_marketing": "bank", "mnist": "mnist"}.items():
        rows, labels = load(folder, name)
        order = np.random.default_rng(0).permutation(len(rows))
        data = Data(rows[order], labels[order])
        panels = {"5,000 of the rows": (data.rows[:5000], NO_EDGES, data.labels[:5000])}
        for title, method in methods.items():
            prototypes, edges = method(data.rows)
            panels[f"{title} ({len(prototypes)})"] = prototypes, edges, vote(prototypes, data)
        paper_figures.maps(panels, to / f"umap-{picture}.png")
        if picture == "bank":
            paper_figures.evolution(data.rows, to / "evolution.png")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    print_table(table(Path(sys.argv[1])))
    pictures = Path(sys.argv[2] if sys.argv[2:] else "build")
    pictures.mkdir(parents=True, exist_ok=True)
    figures(Path(sys.argv[1]), pictures)
