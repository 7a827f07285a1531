"""Turns text into readings. It does no I/O and reads no clock.

`detect` works out a `schema` from a sample. The schema's parser, `delimited` or `keyed`, splits lines into a `table` of
cells, and `readings` turns the cells into times and numbers.
"""
