"""`draw_origins` follows each number back to its place in the first tensor."""

import re

import pytest
import torch

from course.pictures.shapes import draw_colours, draw_origins

X = torch.tensor([[1, 2, 3], [4, 5, 6]])


def cells(picture):
    return re.findall(r'<td class="tc-t(\d)">(\d+)<small>([^<]*)</small>', picture.html)


@pytest.mark.parametrize(("dim", "origins"), [(0, [0, 1, 0, 1, 0, 1]), (-1, [0, 0, 1, 1, 2, 2])])
def test_numbers_keep_the_colour_and_label_of_their_origin(dim, origins):
    moved = cells(draw_origins(dim, "at ", x=X, moved=X.t()))[6:]
    assert moved == [(str(origin), value, f"at {origin}") for origin, value in zip(origins, "142536", strict=True)]


def test_channels_keep_their_colour_and_its_name():
    moved = cells(draw_colours(x=X, moved=X.t()))[6::2]
    assert moved == [("4", "1", "red"), ("2", "2", "green"), ("0", "3", "blue")]


def test_a_new_number_has_no_origin():
    picture = draw_origins(0, "row ", x=X, other=torch.tensor([9]))
    assert len(cells(picture)) == 6 and '<td class="">9</td>' in picture.html


def test_refuses_numbers_that_repeat():
    with pytest.raises(ValueError, match="numbers in x must all differ"):
        draw_origins(0, "row ", x=torch.ones(2, 2))
