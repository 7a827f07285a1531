"""What the host knows: a `group` has `devices` and lasting `modes`, which each count's `result` renews."""
