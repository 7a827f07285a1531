"""Holds the `modeswarm` command, and the simulated fleet of its `demo`."""
