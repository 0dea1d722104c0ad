"""Compiling source code, keeping the builds, and loading and calling them on a CPU or a GPU."""
