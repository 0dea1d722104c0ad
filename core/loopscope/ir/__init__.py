"""Indices, values, dtypes and loop-nest statements, and how they print. Everything else is built on these."""
