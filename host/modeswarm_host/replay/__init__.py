"""Replay: `recordings` finds the files, `pipeline` takes them the live way, `labels` judges each row, `hours`
sums that up, and `output` shows the result."""
