"""Writes a working set-up for mosquitto: its `certificates`, its `acl`, and the `broker`'s and gateways' files."""
