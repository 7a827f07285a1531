"""How messages reach the host: the embedded `broker`, and decoding `messages`."""
