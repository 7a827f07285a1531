"""Replay: `recordings` finds and reads the files, `pipeline` takes them the live way, `output` shows the result."""
