"""What the host knows: a `group` is a `roster` of devices and lasting `modes`, renewed by each `survey`."""
