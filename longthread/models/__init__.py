"""The embedders, the probes over their vectors, and the LLM client. Importing them loads no model."""
