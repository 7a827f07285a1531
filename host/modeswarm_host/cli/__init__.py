"""The `modeswarm` command, and its simulated `demo` fleet."""
