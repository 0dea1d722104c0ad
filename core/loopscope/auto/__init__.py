"""Automatic schedules: groups of stages, the rules that schedule each group, and tuning records."""
