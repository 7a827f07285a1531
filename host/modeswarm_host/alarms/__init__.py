"""Makes what gateways judge by: the norms of the accepted modes, and their limits in time. It does no I/O."""
