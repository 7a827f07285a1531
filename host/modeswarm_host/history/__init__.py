"""Turns devices' stored days into hours, starts, energy and timelines. It does no I/O and reads no clock."""
