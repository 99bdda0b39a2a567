"""Example content. Each module has `seed_examples(connection, today)`, run once in name order."""
