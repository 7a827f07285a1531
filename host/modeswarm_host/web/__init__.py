"""Serves the web side: `api` has the routes, `guard` who may use them, `exports` the CSV files, `page` the HTML."""
