"""Readers of patient-level data. Their errors give a location in the file, never its content."""
