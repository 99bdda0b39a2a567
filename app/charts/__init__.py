"""Plotly figures as plain dicts, which are built far faster than `plotly.graph_objects`."""
