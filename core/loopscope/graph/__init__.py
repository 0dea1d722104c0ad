"""From a whole graph to fusion groups, an implementation for each, and one schedule."""
