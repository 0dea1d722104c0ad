"""What an accelerator can take, and who writes its code."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..codegen.external import Generator, find_generator, is_bundled
from ..errors import DefinitionError, brief, listing
from ..language.offloading import Operation, operator_name
from ..language.operators import Operator
from ..language.tensor import checked_name
from ..patterns import Pattern

HOST = "host"
Check = Callable[[Operation], bool | str]


class Accelerator:
    """A device or a library that computes some operators by its own code. `ls.partition` finds its share of a graph.

    `operators` is the table of the operators that it supports: a list of names, or a dict from names to checks. A check
    is a function that receives one call's `Operation`, and returns True to accept it or a text that says why not.
    `patterns` describe several operators that it takes together. They are tried in their order, before the table.

    `codegen` is the code generator that writes its C, or the name of a registered one. If the generator has a method
    `check(match)`, it may refuse matches too.
    """

    def __init__(
        self,
        name: str,
        operators: Iterable[str | Operator] | Mapping[Any, Check | None] = (),
        patterns: Iterable[Pattern] = (),
        codegen: str | Generator = "ccompiler",
    ) -> None:
        self.name, self.codegen = checked_name(name), codegen
        if name == HOST:
            raise DefinitionError(f'"{HOST}" is what owns the rest of a graph; give the accelerator another name')
        for role, given in (("operators", operators), ("patterns", patterns)):
            if isinstance(given, str) or not isinstance(given, Iterable):
                raise DefinitionError(f"{role}= takes a list, not {brief(repr(given))}; put it in brackets")
        table = operators if isinstance(operators, Mapping) else dict.fromkeys(operators)
        self.operators: Mapping[str, Check | None] = {operator_name(key): check for key, check in table.items()}
        self.patterns = tuple(patterns)
        if wrong := [key for key, check in self.operators.items() if check is not None and not callable(check)]:
            raise DefinitionError(f"the check for {wrong[0]} must be a function of the node, or None")
        if not all(isinstance(each, Pattern) for each in self.patterns):
            raise DefinitionError('patterns= takes named patterns, as in ls.Pattern("layer", shape, check)')
        if not callable(self.generator):
            raise DefinitionError(f"codegen= takes a generator or its name, not {brief(repr(codegen))}")

    @property
    def generator(self) -> Generator:
        """:meta private:"""
        return find_generator(self.codegen) if isinstance(self.codegen, str) else self.codegen

    @property
    def generator_name(self) -> str:
        """What a saved file calls it.

        :meta private:
        """
        if isinstance(self.codegen, str):
            return self.codegen
        own = getattr(self.codegen, "__name__", type(self.codegen).__name__)
        own = own if own.isidentifier() else self.name
        return f"my_{own}" if is_bundled(own) else own

    def __repr__(self) -> str:
        patterns = listing(each.name for each in self.patterns)
        return f"Accelerator({self.name}; operators: {listing(self.operators)}; patterns: {patterns})"
