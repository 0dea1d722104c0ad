"""Scheduling by rule. A rule reads formulas, never names or known shapes, and leaves its choices to knobs."""
