"""Right answers in styles other than the model solution's: one module a chapter, each with an ANSWERS table."""

from importlib import import_module

from tests.support.lessons import model_solution


def right_answers(chapter, name):
    """The model solution, and then the others."""
    return [model_solution(chapter, name), *import_module(f"{__name__}.ch{chapter}").ANSWERS[name]]
