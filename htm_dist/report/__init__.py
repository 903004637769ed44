"""A model shown to people: the terminal tree and the HTML page."""
