"""How the learner's and the engine's Python becomes machine code.

`marks` says which functions those are, and `blocks` lays out their memory. `loading` finds the code that `building`
has put into the wheel, and asks `jit` for numba only where none fits.
"""
