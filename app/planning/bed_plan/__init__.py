"""Beds needed by pool and month, a year ahead."""
