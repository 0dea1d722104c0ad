"""Tracing: a NumPy function is run on stand-ins for its arrays, and each call that it makes becomes a stage."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import DefinitionError, brief
from ..language.tensor import Tensor, placeholder
from . import arranging, elementwise, indexing, products, reductions  # noqa: F401 (each adds its functions to the table)
from .array import Traced, as_traced, made
from .recording import recording


def trace(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Turns a function that is written in NumPy into tensors, which you can then schedule.

    Pass the arguments that you would pass to the function. Each NumPy array among them becomes an input, named after
    its parameter; only its shape and dtype matter. Any other argument is fixed at the value that you give.

    The result is a tensor, or a list of them if the function returns several arrays. A call that cannot be followed
    raises a `DefinitionError` that names its line.
    """
    inputs: list[Tensor] = []

    def stand_in(name: str, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        if type(value) not in (np.ndarray, np.memmap):
            raise DefinitionError(
                f"{name} is a {type(value).__name__}, which has rules of its own; pass np.asarray of it"
            )
        inputs.append(placeholder(value.shape, value.dtype, name))
        return Traced.of(inputs[-1], is_input=True)

    call = with_each_argument(function, arguments, keywords, stand_in)
    if not inputs:
        raise DefinitionError("ls.trace needs a NumPy array for at least one parameter, as in ls.trace(f, np.zeros(8))")
    with recording():
        returned = function(*call.args, **call.kwargs)
        is_several = isinstance(returned, tuple | list)
        outputs = _outputs(list(returned) if is_several else [returned])
    for output in outputs:
        output.model_inputs = tuple(inputs)
    return outputs if is_several else outputs[0]


def with_each_argument(
    function: Callable[..., Any], arguments: Any, keywords: Any, replace: Callable[[str, Any], Any]
) -> inspect.BoundArguments:
    """The call, with each argument replaced. `replace` gets its name and value, in the order of the parameters."""
    if not callable(function):
        raise DefinitionError(f"ls.trace takes a function first, not {brief(repr(function))}")
    try:
        signature = inspect.signature(function)
    except ValueError:  # some of NumPy's own functions do not say what they take
        signature = inspect.signature(lambda *x, **named: None)
    try:
        call = signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise DefinitionError(f"the arguments do not fit the function's parameters {signature}: {error}") from None
    for name, value in call.arguments.items():
        kind = signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_POSITIONAL:
            call.arguments[name] = tuple(replace(f"{name}{place}", each) for place, each in enumerate(value))
        elif kind is inspect.Parameter.VAR_KEYWORD:
            call.arguments[name] = {key: replace(key, each) for key, each in value.items()}
        else:
            call.arguments[name] = replace(name, value)
    return call


def _outputs(returned: list[Any]) -> list[Tensor]:
    if not any(isinstance(each, Traced) for each in returned):
        raise DefinitionError(
            f"the function returns {brief(repr(returned[0] if len(returned) == 1 else returned))}; "
            "it must return an array that is computed from its inputs, or a tuple of them"
        )
    outputs: list[Tensor] = []
    for value in map(as_traced, returned):
        tensor = value.tensor()
        if tensor.body is None or tensor in outputs:  # each output needs an array of its own
            tensor = made("copy", value.shape, value.read).tensor()
        outputs.append(tensor)
    for number, tensor in enumerate(outputs):
        tensor.name = tensor.name or ("result" if len(outputs) == 1 else f"result{number}")
    return outputs
