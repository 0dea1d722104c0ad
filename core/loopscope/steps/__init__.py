"""The steps that change a schedule, one in each file. A file that is added here is found without being listed.

`step.py` has the base class, and `support/` has what the steps share. `docs/extending.md` shows how to write one.
"""
