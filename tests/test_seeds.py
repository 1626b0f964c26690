"""The quick verdicts of the many-seeds command are the real ones."""

from dataclasses import replace

import pytest

from autograder.catalog import find
from autograder.exercise import Mistake
from tests.right_answers import right_answers
from tests.seeds import wrong_verdicts


@pytest.mark.parametrize(
    ("chapter", "name"), [("03_broadcasting", "outer_difference"), ("05_gather_scatter", "segment_sum")]
)
def test_wrong_verdicts_are_reported_and_no_others(chapter, name):
    exercise, rights = find(name), right_answers(chapter, name)
    assert not list(wrong_verdicts(exercise, rights, [7]))

    wrongs = [mistake.wrong for mistake in exercise.mistakes]
    swapped = replace(exercise, mistakes=tuple(Mistake(answer, "") for answer in rights))
    lines = list(wrong_verdicts(swapped, wrongs, [7]))
    assert sum("fails with seed 7" in line for line in lines) == len(wrongs)
    assert sum("passes with seed 7" in line for line in lines) == len(rights)
