"""The explorer's way into the compiler. It is not part of the public API, so it may change in any release.

The explorer imports the public API and the modules of this package, and nothing else of the compiler. Each module
offers the functions and classes that it defines, and the names that it imports as `name as name`. Work on plans, loop
nests and index expressions stays on this side: a function here takes a `Schedule` and returns plain data.
"""
