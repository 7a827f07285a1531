"""The `engine`: samples and a model go in, and labels, stays and alarms come out. It does no I/O and reads no clock."""
