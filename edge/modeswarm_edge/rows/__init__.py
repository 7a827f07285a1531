"""From readings to whole rows in time. It does no I/O and reads no clock.

`track` takes one device's readings through `zones`, `joining`, `holding` and `pace`, and gives blocks.
"""
