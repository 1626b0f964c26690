"""How a value that is not a grid is put into words."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from autograder.cases import Code
from autograder.display.cells import Index, number_at, told_apart


def as_tensor(value: Any) -> Tensor | None:
    """`value` if it can be drawn as a grid."""
    if isinstance(value, np.ndarray):
        return torch.tensor(value)
    return value if isinstance(value, Tensor) else None


def plain_text(value: Any) -> str:
    if isinstance(value, Code):
        return value.source
    is_function = callable(value) and not isinstance(value, torch.nn.Module)
    return "a function" if is_function else repr(value)[:300]


def numbers_beside(other: Any, wrong: Tensor | None) -> Callable[[Tensor, Index], str]:
    """The text of a compared grid's cells: a wrong one must not read like its twin in `other`."""

    def text(tensor: Tensor, index: Index) -> str:
        if wrong is None or not wrong[index] or tensor.is_meta:
            return number_at(tensor, index)
        return told_apart(tensor[index].item(), other[index].item())

    return text


def first_wrong(wrong: Tensor | None) -> tuple[int, ...] | None:
    """The cell that an abridged grid must show."""
    return None if wrong is None or not wrong.any() else tuple(wrong.nonzero()[0].tolist())
