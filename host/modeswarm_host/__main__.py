"""Starts the `modeswarm` command, or says what a gateway install lacks for it."""

import sys
from importlib.util import find_spec

_NEEDED = ("amqtt", "fastapi", "plotly", "prometheus_client", "rich", "scipy", "threadpoolctl", "tzlocal", "uvicorn")


def main() -> None:
    if missing := [name for name in _NEEDED if not find_spec(name)]:
        sys.exit(
            f"error: this is a gateway install, without {missing[0]}. For the host's commands, install modeswarm[host]:"
            ' in a clone, pip install ".[host]". On a gateway, use modeswarm-edge'
        )
    from modeswarm_edge.cli.flags import launch
    from modeswarm_host.cli.commands import app

    launch(app)


if __name__ == "__main__":
    main()
