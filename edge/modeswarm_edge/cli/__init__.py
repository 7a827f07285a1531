"""The `modeswarm-edge` command. `flags` also serves the host's command."""


def main() -> None:
    from modeswarm_edge.cli.commands import app
    from modeswarm_edge.cli.flags import launch

    launch(app)
