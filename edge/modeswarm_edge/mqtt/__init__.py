"""The connection to a broker, for gateways, sources and the host."""
