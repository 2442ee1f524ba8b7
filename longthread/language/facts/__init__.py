"""What a user's words say about them, as judged by small models. `benchmarks/statements` fits the weights."""
