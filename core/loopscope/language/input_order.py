"""The order in which a kernel takes its inputs, where `inputs=` does not give it."""

from collections.abc import Iterable, Sequence

from .tensor import Tensor


def default_order(read: Sequence[Tensor], computed: Iterable[Tensor]) -> tuple[Tensor, ...]:
    """The inputs in order of first use, except that a model's inputs stand together, as the model declares them."""
    models = dict.fromkeys(tensor.model_inputs for tensor in computed if tensor.model_inputs)
    declared_with = {each: model for model in models for each in model}
    used, taken = set(read), {tensor.name for tensor in read}
    groups = dict.fromkeys([*(declared_with.get(tensor, (tensor,)) for tensor in read), *models])
    kept: dict[Tensor, None] = {}
    for tensor in (each for group in groups for each in group):
        if tensor in used or tensor.name not in taken:  # an unused input of one model must not clash with another's
            kept[tensor] = None
            taken.add(tensor.name)
    return tuple(kept)
