"""SQL, which holds all text, and Qdrant, which holds vectors that can be made again."""
