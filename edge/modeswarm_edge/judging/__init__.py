"""Judges samples by the fleet model and the baseline. It does no I/O and reads no clock."""
