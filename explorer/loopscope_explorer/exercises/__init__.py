"""Exercises that check themselves: the counts behind their goals, their files, and grading a folder."""
