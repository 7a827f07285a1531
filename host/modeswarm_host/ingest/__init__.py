"""How messages reach the host: the embedded `broker`, a `bulk_client` for large fleets, and decoding `messages`."""
