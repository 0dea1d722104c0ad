"""Timing kernels in a separate process, and checking their outputs there."""
