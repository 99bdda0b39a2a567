"""Each module defines a `PROJECTION`, which `load_projections` discovers."""
