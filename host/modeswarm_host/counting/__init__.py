"""Finds the modes with PLDC. It does no I/O and reads no clock. docs/counting.md follows the same steps:

`screening` sets wrong readings aside, and `pooling` puts the rest on one scale, with the say that `channels` gives.
`rest` tells rest from running, by one of the `loads`. `density` and `lips` find candidates, which `valley` and `tree`
merge into states. `grouping` makes modes of the states, `knowledge` applies the user's word, and `count` puts it all
together. `cuts` offers ways to split a mode, `teaching` makes rules of examples, and `fences` finds the thresholds for
both. `asking` picks the moments whose modes would teach the most.
"""
