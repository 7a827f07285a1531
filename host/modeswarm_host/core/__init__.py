"""All that a host knows, and how messages, counts and commands change it. It has no thread and no clock."""
