"""The running host: its `state`, the one thread in `host` that owns it, and the threads that serve that one."""
