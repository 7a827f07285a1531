"""Prints the flags and the Python names of whichever modeswarm is imported, one fact a line."""

import inspect
import sys
from importlib.metadata import entry_points
from unittest.mock import patch

import typer

import modeswarm_board
import modeswarm_edge
import modeswarm_host


def flags(program):
    apps = []
    [script] = entry_points(group="console_scripts", name=program)
    with patch.object(typer.Typer, "__call__", lambda app, *_, **__: apps.append(app)):
        script.load()()
    group = typer.main.get_command(apps[0])
    for name, command in {"": group, **group.commands}.items():
        for parameter in command.params:
            spellings = parameter.opts + parameter.secondary_opts
            yield from (f"{program} {name} {spelling} default={parameter.default}" for spelling in spellings)


def arguments(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = "by name" if parameter.kind is parameter.KEYWORD_ONLY else f"at {place}"
        yield f"{name} takes {parameter.name} {where} default={parameter.default}"


def names(package):
    for name in package.__all__:
        thing = getattr(package, name)
        yield from arguments(f"{package.__name__}.{name}", thing)
        for member, value in vars(thing).items():
            if not member.startswith("_"):
                yield f"{package.__name__}.{name}.{member}"
                yield from arguments(f"{package.__name__}.{name}.{member}", value) if inspect.isfunction(value) else ()


if __name__ == "__main__":
    facts = [*flags("modeswarm"), *flags("modeswarm-edge")]
    facts += [fact for package in (modeswarm_edge, modeswarm_host, modeswarm_board) for fact in names(package)]
    sys.stdout.write("\n".join(facts))
