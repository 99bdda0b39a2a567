"""Checks a table of counts against itself."""
