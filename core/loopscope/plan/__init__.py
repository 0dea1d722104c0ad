"""What the steps so far have decided: the stages, their loops, and where each is computed and stored."""
