"""A PyTorch module as tensors. It comes in through PyTorch's own ONNX exporter, so that there is only one importer."""

import inspect
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from ..errors import ArgumentError, DefinitionError, NotInstalled, brief
from ..invocation import how_to_install
from ..language.tensor import Tensor
from ..runtime.arguments import as_array
from .library import from_array, torch


def load(
    module: Any,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    partial: bool = False,
) -> list[Tensor]:
    """Returns the outputs of a `torch.nn.Module` as tensors that can be scheduled like any others.

    `args` and `kwargs` are an example of what it is called with. The tensors among them become the inputs, named after
    the parameters of `forward`. The weights are copied, and layers such as dropout act as they do after `eval()`.

    The inputs keep the example's shapes, except for the axes that `dynamic_shapes` names, as in
    `{"x": {0: "batch"}}`. It goes to `torch.onnx.export`, which needs such an axis to be at least 2 long in the
    example. `partial` is as for `loopscope.onnx.load`.
    """
    model = exported(module, args, kwargs or {}, dynamic_shapes)
    from .. import onnx

    return onnx.load(model, partial=partial)


def _as_torch(value: Any) -> Any:
    return torch.tensor(value) if hasattr(value, "__array_interface__") else value


def exported(module: Any, args: Any, kwargs: Mapping[str, Any], dynamic_shapes: Any) -> Any:
    if not isinstance(module, torch.nn.Module):
        raise ArgumentError(f"it takes a torch.nn.Module, not {type(module).__name__}; wrap a function in one")
    if not all(map(find_spec, ("onnx", "onnxscript"))):
        raise NotInstalled(f"PyTorch's exporter needs the packages onnx and onnxscript; {how_to_install('torch')}")
    given = tuple(map(_as_torch, args if isinstance(args, tuple | list) else (args,)))
    named = {name: _as_torch(value) for name, value in kwargs.items()}
    try:
        inspect.signature(module.forward).bind(*given, **named)
    except TypeError as error:
        raise ArgumentError(f"the example does not fit the forward of {type(module).__name__}: {error}") from None
    with _for_inference(module), _quietly():
        try:
            program = torch.onnx.export(
                module, given, kwargs=named, dynamo=True, dynamic_shapes=dynamic_shapes, verbose=False
            )
        except Exception as error:  # it runs the user's own code
            cause = error.__cause__ or error
            raise DefinitionError(
                f"PyTorch cannot export {type(module).__name__}: {brief(cause, 400)}\n"
                "Check that it runs on the example, and that it does not branch on a tensor's values."
            ) from error
    return program.model_proto


@contextmanager
def _for_inference(module: Any) -> Iterator[None]:
    modes = {each: each.training for each in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for each, was_training in modes.items():
            each.training = was_training


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of things that its caller cannot change, such as packages that the module does not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def with_baseline(module: Any, data: Any) -> tuple[Any, dict[str, Any], Callable[..., Any]]:
    """The module as an ONNX model, its example's arrays by name, and a function of those that runs it in PyTorch."""
    args, kwargs = (
        ((), dict(data)) if isinstance(data, Mapping) else (data if isinstance(data, tuple | list) else (data,), {})
    )
    model = exported(module, args, kwargs, None)
    # PyTorch's own way to list the tensors in nested arguments and results, which its exporter follows too.
    trees = torch.utils._pytree  # noqa: SLF001
    leaves, structure = trees.tree_flatten((tuple(args), kwargs))
    places = [place for place, each in enumerate(map(_as_torch, leaves)) if isinstance(each, torch.Tensor)]
    arrays = {
        each.name: as_array(each.name, leaves[place]) for each, place in zip(model.graph.input, places, strict=False)
    }

    def in_pytorch(*inputs: Any) -> Any:
        given = dict(zip(places, map(from_array, inputs), strict=False))
        own_args, own_kwargs = trees.tree_unflatten([given.get(n, each) for n, each in enumerate(leaves)], structure)
        with _for_inference(module), torch.inference_mode():
            results = trees.tree_leaves(module(*own_args, **own_kwargs))
        return [as_array("the result", each) for each in results if isinstance(each, torch.Tensor)]

    in_pytorch.__name__ = "PyTorch"
    return model, arrays, in_pytorch
