"""Analyses recordings.

`recordings` finds the files, and `reading` makes one stream of each device's. `pipeline` finds their modes as a live
host would, and `labels` labels their rows. `results` puts these together, and `analysis` offers them to Python.
"""
