"""Recordings: `recordings` finds the files, `reading` gives each device's as one stream, `pipeline` takes that the live
way to a count, and `labels` runs the engine over it. `results` puts these together, and `analysis` is its front door.
"""
