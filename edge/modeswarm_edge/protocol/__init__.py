"""What devices and the host say to each other: the topics, and one module for each message. See docs/wire.md."""
