"""Starts the `modeswarm` command, or says what a gateway install lacks for it."""

import gc
import os
import sys
from importlib.util import find_spec

_NEEDED = ("amqtt", "fastapi", "plotly", "prometheus_client", "rich", "scipy", "threadpoolctl", "tzlocal", "uvicorn")
_OBJECTS_A_COLLECTION = 100_000  # Python's 700 would search the libraries for garbage many times while they load


def main() -> None:
    if missing := [name for name in _NEEDED if not find_spec(name)]:
        sys.exit(
            f"error: this is a gateway install, without {missing[0]}. For the host's commands, install modeswarm[host]:"
            ' in a clone, pip install ".[host]". On a gateway, use modeswarm-edge'
        )
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads spin, and our matrices are too small for them
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    from modeswarm_edge.cli.flags import launch
    from modeswarm_host.cli.commands import app

    try:
        launch(app)
    finally:
        gc.freeze()  # so that the exit does not search all libraries for garbage


if __name__ == "__main__":
    main()
