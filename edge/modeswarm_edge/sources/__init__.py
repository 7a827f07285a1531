"""Gets the readings. `source.Source` yields blocks of times and rows from any address.

`addresses` chooses a `transport` by the address. Each transport is one module, and yields lines or tables.
"""
