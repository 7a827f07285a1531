"""The DSOS paper's figures, for tools/paper.py."""

from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from sklearn.metrics import pairwise_distances_argmin_min

from modeswarm_edge import DSOS


def maps(panels: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]], path: Path) -> None:
    """Figs. 1 and 2: a UMAP of each panel's points, with their edges, coloured by label."""
    from umap import UMAP  # slow to load

    figure = Figure((3 * len(panels), 3.2), layout="constrained")
    for axes, (title, (points, edges, labels)) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        flat = UMAP(random_state=0, n_jobs=1).fit_transform(points)
        axes.add_collection(LineCollection(flat[edges], colors="0.6", linewidths=0.3, zorder=0))
        axes.scatter(*flat[labels >= 0].T, 4, labels[labels >= 0], cmap="tab10", vmin=0, vmax=9, linewidths=0)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=100)


def evolution(rows: np.ndarray, path: Path) -> None:
    """Fig. 3. The error is the distance from each of the next 100 samples to its nearest prototype."""
    figure = Figure((12, 3), layout="constrained")
    panels = figure.subplots(1, 3)
    for rules, capacity in {"paper": 4096, "stream": 499}.items():
        swarm, history = DSOS(rows.shape[1], capacity, rules=rules, ranges=[(0, 1)] * rows.shape[1]), []
        for at in range(100, len(rows) - 100, 100):
            swarm.learn_many(rows[at - 100 : at])
            energy = (swarm._state.particles["starves_at"][swarm._alive] - at).clip(0) / swarm._swarm["lifetime"]
            error = pairwise_distances_argmin_min(rows[at : at + 100], swarm.prototypes)[1].mean()
            history.append((at, len(energy), energy.mean(), error / np.sqrt(rows.shape[1])))
        samples, *curves = np.transpose(history)
        for axes, title, curve in zip(panels, ("swarm size", "mean energy", "error"), curves, strict=True):
            axes.plot(samples, curve, linewidth=0.8, label=f"{rules} rules")
            axes.set(title=title, xlabel="samples")
    panels[0].legend()
    figure.savefig(path, dpi=100)
