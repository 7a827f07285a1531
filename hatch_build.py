"""Puts the compiled kernels into the wheel, or into a checkout that is installed in place."""

import subprocess
import sys
from importlib.util import find_spec
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        is_checkout = version == "editable"
        can_build = bool(find_spec("numba") and find_spec("ziglang"))
        if can_build:
            line = [sys.executable, "-m", "modeswarm_edge.kernels.building", *["--this-machine"] * is_checkout]
            subprocess.run(line, cwd=f"{self.root}/edge", check=True)
            build_data["artifacts"].append("edge/modeswarm_edge/kernels/built/*.so")
        elif sys.maxsize < 2**32:
            sys.exit(
                "numba cannot compile on a 32-bit system. Run `make wheel` on a 64-bit Linux, and install that wheel."
            )
        if is_checkout or not can_build:  # a checkout's source may change
            build_data["dependencies"] += self.metadata.core.optional_dependencies["compiler"]
