"""The gateway. `loop` runs it: each source's `reader` and `intake` fill a `feed`, which has an `agent` for each device.

The agents share the `gateway`'s link. An agent's samples go past its `watch`, and its `recorder` archives them.
Its `historian` makes days of the archive, and its `courier` takes those and the alarms to the host.
"""
