"""Plotly figures as plain dictionaries, since importing Plotly's Python side takes longer than starting the API."""
