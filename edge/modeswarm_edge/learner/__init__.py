"""Learns a stream's prototypes with DSOS, and summarises them for the host."""
