"""The gateway. `loop` runs it: each source's `reader` and `intake` fill a `feed`, which has an `agent` for each device.

The agents share the `gateway`'s link. The other modules are what an agent keeps, sends and reports.
"""
