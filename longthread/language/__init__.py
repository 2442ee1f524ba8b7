"""Tokens, terms, dates, embeddings and the optional LLM. Nothing here knows about storage."""
