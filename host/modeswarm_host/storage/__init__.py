"""The `database`, and the `records` that it stores."""
