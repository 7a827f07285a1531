"""The web side: `api` has the routes, `guard` who may use them, `exports` the CSV and metrics, `page` the HTML."""
