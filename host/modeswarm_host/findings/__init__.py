"""Finds what has changed in a machine, and which machine is unlike its peers. It is a pure function of the history.

`levels` sums the stays up by hour and by day, at rest and while running. `causes` says what may explain a channel.
`changes` finds what has changed, with the help of `fitting`. `peers` and `habits` find the odd machines.
"""
