"""Turns devices' stays into hours, starts and timelines. It does no I/O and reads no clock."""
