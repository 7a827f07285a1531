"""Replay: `recordings` finds the files, `pipeline` takes them the live way, `labels` gives each row its mode, and
`output` shows the result."""
