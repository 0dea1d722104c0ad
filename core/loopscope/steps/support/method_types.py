"""A base class of `Schedule` that is empty when the program runs. Type checkers read `method_types.pyi` instead."""


class StepMethods:
    """Stands for the methods that `api.py` makes from the steps' classes."""
