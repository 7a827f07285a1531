"""Starts the `modeswarm-edge` command. Its module `flags` also serves the host's command."""

import os


def main() -> None:
    os.environ.setdefault(
        "OPENBLAS_NUM_THREADS", "1"
    )  # its threads spin as they start, and a gateway has no use for them
    from modeswarm_edge.cli.commands import app
    from modeswarm_edge.cli.flags import launch

    launch(app)
