"""The protocol's numbers that the kernels are compiled with."""

NO_MODE = -1
MOST_RELATED = 64  # channels; the table of their relations grows with their square
SMOOTHING = 0.2  # the weight of the latest sample in the smoothed reading, for which the bands are made
QUARTER = 900.0  # seconds; a stay is cut at each multiple of this
