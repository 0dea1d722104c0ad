"""The steps that change a schedule, one in each file."""
