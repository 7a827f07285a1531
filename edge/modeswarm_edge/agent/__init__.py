"""The gateway agent: `loop` runs it, and the other modules are what it keeps, sends and reports."""
