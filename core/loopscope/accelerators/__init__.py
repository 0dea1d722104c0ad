"""Handing parts of a graph to other code generators, and the two that come with Loopscope."""
