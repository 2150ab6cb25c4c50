"""The SQLite store, which is the truth, and the FAISS index derived from it."""
