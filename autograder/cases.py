"""The inputs that an exercise declares."""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

# The file name of code that a case supplies: its calls are not the student's.
CASE_FILE = "<case>"
AWKWARD = "0, -1 and -100 are values like any other here."
_SEQUENCES = (list, tuple)
_SCALARS = {int, float, bool, slice, type(None)}


@dataclass(frozen=True)
class Tolerance:
    """A value is right when it is within `absolute + relative * |expected|`."""

    relative: float
    absolute: float


@dataclass(frozen=True)
class Code:
    """An argument with no literal form, such as a function, given as an expression that can be pasted."""

    source: str

    def evaluate(self) -> Any:
        return eval(compile(self.source, CASE_FILE, "eval"), {"torch": torch, "np": np})


class Stream:
    """An argument that yields its tensors once, as a generator would. They are varied and watched like any others.

    Feedback shows it as a list, so its exercise's `call` should pass `iter(...)` of it.
    """

    def __init__(self, tensors: Iterable[torch.Tensor]) -> None:
        self.tensors = list(tensors)
        self._remaining = iter(self.tensors)

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> torch.Tensor:
        return next(self._remaining)


class Case:
    """One call's arguments. Give floating tensors in float64: the engine varies their dtype and layout.

    `gradient=False` leaves this case's gradient open, `tolerance` replaces the usual one, and
    `note` tells the student what is special about the input.
    """

    def __init__(
        self, *arguments: Any, note: str = "", gradient: bool = True, tolerance: Tolerance | None = None
    ) -> None:
        self.arguments = arguments
        self.note = note
        self.gradient = gradient
        self.tolerance = tolerance


class Written(Case):
    """A case as lines that assign the exercise's parameters, run exactly as written.

    For inputs that are more than their values: shared storage, a `.grad`, a NumPy array.
    """

    def __init__(self, source: str, *, note: str = "") -> None:
        super().__init__(note=note, gradient=False)
        self.source = textwrap.dedent(source).strip()

    def evaluate(self, parameters: tuple[str, ...]) -> tuple[Any, ...]:
        names = {"torch": torch, "np": np}
        exec(compile(self.source, CASE_FILE, "exec"), names)
        return tuple(names[parameter] for parameter in parameters)


def floats(values: object) -> torch.Tensor:
    """Chosen values, in the dtype that a case gives."""
    return torch.tensor(values, dtype=torch.float64)


def stretched(values: torch.Tensor, shape: tuple[int, ...], more: str = "") -> Written:
    """A case whose `x` is `values` expanded to `shape`. The line `more` assigns any other parameters."""
    return Written(
        f"x = torch.tensor({values.tolist()}).expand{shape}\n{more}",
        note="`x` repeats its values by a stride of 0, as `expand` makes it.",
    )


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """Every tensor in `value`, looking inside lists and tuples."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Stream):
        yield from value.tensors
    elif isinstance(value, _SEQUENCES):
        for item in value:
            if type(item) is torch.Tensor:  # this runs for every torch call of an answer
                yield item
            elif type(item) not in _SCALARS:
                yield from tensors_in(item)


def named_parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """`value` under its name or, for a sequence of tensors, each of them as `name[i]`."""
    if isinstance(value, Stream):
        value = value.tensors
    if isinstance(value, list | tuple) and any(True for _ in tensors_in(value)):
        for position, item in enumerate(value):
            yield from named_parts(f"{name}[{position}]", item)
    else:
        yield name, value
