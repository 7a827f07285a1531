"""The running host: its `state`, the one thread in `host` that owns it, and the `startup` of all its parts."""
