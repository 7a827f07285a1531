"""Turns the learner's and the judge's Python into machine code.

`marks` says which functions those are, `blocks` lays out their memory, and `lanes` gives them vector instructions. The
two `lowering` modules tell numba how to compile those. `loading` finds the code that `building` has put into the wheel,
and asks `jit` for numba only where none fits.
"""
