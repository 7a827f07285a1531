"""Connects gateways, sources and the host to a broker."""
