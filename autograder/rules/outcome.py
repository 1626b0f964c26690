"""The answer can be called, returns, and returns the right kind of thing."""

import inspect
import re
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from autograder.exercise import Exercise
from autograder.frames import lines_of
from autograder.rules.base import DTYPE, GRADIENT, RETURN_TYPE, RUNS, SIGNATURE, VALUE, Finding, Rule
from autograder.runs import Run, attempt
from autograder.trials import Trial

_ABOUT_DTYPES = re.compile(r"dtype|scalar ?type|\b(Double|Float|BFloat16)\b", re.IGNORECASE)
_NO_BFLOAT16 = re.compile("not implemented for|Unsupported dtype BFloat16|Low precision dtypes not supported")


def _class_finding(answer: Any, exercise: Exercise) -> Finding | None:
    function = getattr(answer, "__self__", answer)  # `Name.apply` will do for `Name`
    if not (isinstance(function, type) and issubclass(function, Function)):
        given = "a class that does not derive from it" if isinstance(function, type) else describe(answer)
        return Finding(
            SIGNATURE,
            f"The check needs a subclass of `torch.autograd.Function`, and was given {given}. "
            "Pass the class itself, with no brackets after its name.",
        )
    takes_ctx = function.setup_context is Function.setup_context
    wanted = ("ctx",) * takes_ctx + exercise.parameters
    signature = inspect.signature(function.forward)
    try:
        signature.bind(*wanted)
    except TypeError:
        return Finding(
            SIGNATURE,
            f"{'Without' if takes_ctx else 'With'} a `setup_context`, `forward` is called with "
            f"`({', '.join(wanted)})`, but yours takes `({', '.join(signature.parameters)})`.",
        )
    return None


def signature_finding(answer: Any, exercise: Exercise) -> Finding | None:
    if exercise.applied:
        return _class_finding(answer, exercise)
    if not callable(answer):
        return Finding(
            SIGNATURE,
            f"The check needs your function, and was given {describe(answer)}. Pass it without calling it, "
            f"and make sure that no cell has reused the name `{exercise.name}`.",
        )
    try:
        signature = inspect.signature(answer)
    except (TypeError, ValueError):  # a built-in: calling it will tell
        return None
    try:
        signature.bind(*exercise.parameters)
    except TypeError:
        yours = ", ".join(signature.parameters)
        return Finding(SIGNATURE, f"The exercise is called as `{exercise.call}`, but yours takes `({yours})`.")
    return None


def error_text(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}".removesuffix(": ")[:1000]
    except Exception:
        return type(error).__name__


def crash_finding(rule: str, message: str, error: BaseException, trial: Trial, **details: Any) -> Finding:
    lines = lines_of(error.__traceback__)
    text = error_text(error)
    # Sizes are left out of the evidence: `a - b` and `b - a` name them in opposite orders.
    evidence = re.sub(r"[-\d, \[\]()]+", " ", text)
    return Finding(rule, message, trial, evidence, line=lines[-1] if lines else None, quote=text, **details)


def about_dtypes(error: BaseException) -> bool:
    return bool(_ABOUT_DTYPES.search(error_text(error)))


def unwritten_function(error: BaseException | None) -> str | None:
    """The name of the function whose untouched stub raised `error`, if that is what happened."""
    if type(error) is not NotImplementedError or error.args:
        return None
    lines = lines_of(error.__traceback__)
    return lines[-1].function if lines else ""


def _runs_untracked(run: Run) -> bool:
    """One tracked variant has a layout of its own, and that may be what the answer cannot take."""
    trial = run.trial
    twin = Trial(trial.exercise, trial.case, replace(trial.variant, tracked=False), trial.reference)
    return attempt(run.answer, twin.inputs().arguments)[1] is None


class Runs(Rule):
    """A case's plain trial comes first, so a crash in a later one is down to what that one varies."""

    name = RUNS

    def inspect(self, run: Run) -> Finding | None:
        error, trial = run.error, run.trial
        if isinstance(run.expected, Exception):
            return self._should_raise(run)
        if error is None:
            return None
        rule, message = RUNS, "Your function raised an error on a valid input."
        if isinstance(error, SystemExit):
            message = "Your function tried to exit Python. Return the result instead."
        elif unwritten := unwritten_function(error):
            message = f"`{unwritten}` still has its `raise NotImplementedError()` line. Finish it first."
        elif trial.variant.dtype == torch.bfloat16 and _NO_BFLOAT16.search(error_text(error)):
            return None  # PyTorch's gap, not the student's
        elif trial.variant.dtype != torch.float32 and about_dtypes(error):
            rule, message = DTYPE, f"It works in float32, but raises an error in `{trial.variant.dtype}`."
        elif trial.variant.tracked and _runs_untracked(run):
            rule, message = GRADIENT, "It raises an error as soon as an input requires gradients."
        return crash_finding(rule, message, error, trial)

    def _should_raise(self, run: Run) -> Finding | None:
        wanted = type(run.expected)
        message = f"This input should raise `{wanted.__name__}`, but your function "
        if run.error is None:
            returned = repr(run.result)[:200]
            return Finding(VALUE, message + "returned:", run.trial, returned, quote=returned)
        if not isinstance(run.error, wanted):
            return crash_finding(RUNS, message + "raised another error.", run.error, run.trial)
        return None


def describe(value: Any) -> str:
    if value is None:
        return "`None`"
    if isinstance(value, Tensor):
        return "a tensor" if _is_ordinary(value) else "a sparse, nested or meta tensor"
    if isinstance(value, np.ndarray):
        return "a NumPy array"
    kind = type(value).__name__
    text = f"{'an' if kind[0].lower() in 'aeiou' else 'a'} `{kind}`"
    if isinstance(value, list | tuple) and value and all(isinstance(item, Tensor) for item in value):
        text += f" of {len(value)} tensor{'s' * (len(value) != 1)}"
    return text


def _is_ordinary(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_nested)


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _mismatch(actual: Any, expected: Any, name: str) -> tuple[str, Any, Any] | None:
    """The first part of the result that is the wrong kind of thing."""
    if isinstance(expected, Tensor):
        fits = isinstance(actual, Tensor) and _is_ordinary(actual)
    elif _is_bool(expected):
        fits = _is_bool(actual)
    elif isinstance(expected, int | float):
        fits = isinstance(actual, Integral if isinstance(expected, int) else Real) and not _is_bool(actual)
    elif isinstance(expected, list | tuple):
        if any(isinstance(item, Tensor) for item in expected):
            fits = isinstance(actual, list | tuple) and len(actual) == len(expected)
            patterns = list(expected)
        else:
            fits = isinstance(actual, list if isinstance(expected, list) else tuple)
            patterns = list(expected[:1]) * len(actual) if fits else []
        if fits:
            parts = (_mismatch(actual[i], pattern, f"{name}[{i}]") for i, pattern in enumerate(patterns))
            return next(filter(None, parts), None)
    else:
        fits = isinstance(actual, type(expected))
    return None if fits else (name, actual, expected)


class ReturnType(Rule):
    name = RETURN_TYPE

    def inspect(self, run: Run) -> Finding | None:
        mismatch = _mismatch(run.result, run.expected, "result")
        if mismatch is None:
            return None
        name, actual, expected = mismatch
        subject = "Your function returned" if name == "result" else f"`{name}` is"
        # For tensors, a list and a tuple will both do.
        yours, wanted = (re.sub("`(list|tuple)` of", "sequence of", describe(part)) for part in (actual, expected))
        message = f"{subject} {yours}, where {wanted} is expected."
        if run.result is None:
            message += " Is a `return` missing?"
        return Finding(RETURN_TYPE, message, run.trial, (name, yours))
