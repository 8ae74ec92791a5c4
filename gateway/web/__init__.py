"""`gridgate serve`: the page, the JSON API and the metrics. It needs the `web` extra."""
