"""The `engine` gives samples their labels and alarms, and `stays` cuts them into stays. Neither does any I/O."""
