"""What happened: monthly figures, forecast misses, warnings and adopted plans."""
