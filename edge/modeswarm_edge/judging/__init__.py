"""Judges samples by the fleet model. It does no I/O and reads no clock."""
