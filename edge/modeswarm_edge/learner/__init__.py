"""DSOS: `dsos` is the class, `step` is Algorithm 1, and the other modules are the parts that it calls."""
