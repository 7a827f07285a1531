"""The threads of a running host. One of them, in `host`, owns the state, and the others serve that one."""
