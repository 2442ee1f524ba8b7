"""The embedders, the reranker and the LLM client. Importing them loads no model."""
