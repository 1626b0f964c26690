"""The rules about a custom Function, each on answers that break it alone."""

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from autograder import grade
from autograder.catalog.ch15_custom_functions.shared import function_of, saving
from tests.right_answers.ch15_custom_functions import AttentionByQueryBlocks, LayerByEinsum, SquareWithSetup
from tests.support.lessons import model_solution

SQUARE, LAYER, TABLE = "SquareFunction", "LinearReLUFunction", "EmbeddingFunction"
ATTENTION = "BlockedAttentionFunction"


def only_failure(name, answer):
    report = grade(name, answer)
    assert len(report.failures) == 1, str(report)
    return report.failures[0]


def square(backward):
    return saving(torch.square, backward)


def layer(change):
    def backward(ctx, grad):
        return change(ctx, grad, *LayerByEinsum.backward(ctx, grad))

    return function_of(LayerByEinsum.forward, backward)


def table(backward):
    return saving(lambda weight, ids: weight[ids], lambda *arguments: (backward(*arguments), None))


def unwritten(ctx, x):
    raise NotImplementedError()


def test_an_untouched_class_is_not_started():
    class Stub(Function):
        @staticmethod
        def forward(ctx, x):
            raise NotImplementedError()

    assert grade(SQUARE, Stub).status == "not started"


def test_a_finished_forward_is_told_apart_from_its_unwritten_backward():
    report = grade(SQUARE, function_of(lambda ctx, x: x * x, unwritten))
    assert report.score == 0
    assert "`forward` is right. `unwritten` still has" in str(report)


def test_apply_may_be_passed_for_the_class():
    assert grade(SQUARE, SquareWithSetup.apply).passed


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (torch.square, "subclass of `torch.autograd.Function`"),
        (torch.nn.Identity, "a class that does not derive"),
        (None, "`None`"),
        (function_of(lambda x: x * x, unwritten), "called with `(ctx, x)`, but yours takes `(x)`"),
    ],
)
def test_what_is_no_function_class_gets_a_clear_message(answer, words):
    failure = only_failure(SQUARE, answer)
    assert failure.rule == "signature" and words in failure.message


def test_apply_may_not_go_round_backward():
    class Bypass(SquareWithSetup):
        @classmethod
        def apply(cls, x):
            return x * x

    report = grade(SQUARE, Bypass)
    assert report.score == 0 and "no shortcut" in report.broken


def test_lines_to_paste_call_apply():
    assert "SquareFunction.apply(x)" in only_failure(SQUARE, square(lambda grad, x: 2 * x)).paste


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda ctx, grad, x, w, b: (x, b, w), "returns it in the place of `bias`"),
        (lambda ctx, grad, x, w, b: (x, w), "returns 2 values, but must return 3"),
        (lambda ctx, grad, x, w, b: (x, w, b, b), "returns 4 values, but must return 3"),
        (lambda ctx, grad, x, w, b: (x, w.T, b), "`weight` is the transpose"),
        (lambda ctx, grad, x, w, b: (x, w, torch.ones_like(b)), "`bias` ignores `grad_output`"),
        (lambda ctx, grad, x, w, b: (x, w, None), "no gradient reaches `bias`"),
        (lambda ctx, grad, x, w, b: (x, w, 0), "For `bias`, `backward` returns an `int`"),
        (lambda ctx, grad, x, w, b: [x, w, b], "returns a `list` of 3 tensors"),
        (lambda ctx, grad, x, w, b: (x, w, b > 0), "`bias`"),
        (lambda ctx, grad, x, w, b: (x, w.to_sparse(), b), "Return a dense tensor"),
        (lambda ctx, grad, x, w, b: (x, w, b + 0 * grad.view(-1).sum()), "need be contiguous"),
        (lambda ctx, grad, x, w, b: (x, w if ctx.needs_input_grad[0] else None, b), "no gradient is needed for `x`"),
    ],
)
def test_a_wrong_gradient_is_put_into_words(change, words):
    failure = only_failure(LAYER, layer(change))
    assert (failure.rule, failure.essential) == ("gradient", True)
    assert words in failure.message


def test_surplus_nones_pass_as_they_do_in_pytorch():
    assert grade(LAYER, layer(lambda ctx, grad, *gradients: (*gradients, None))).passed


def test_an_overwritten_grad_output_is_shown_to_spoil_a_residual_branch():
    report = grade(SQUARE, square(lambda grad, x: grad.mul_(2).mul_(x)))
    assert set(report.broken) == {"grad_output untouched", "gradient"} and report.score == 0
    assert "residual branch" in str(report) and "overwritten" in report.diagnoses[0]


def test_backward_may_not_write_to_a_saved_input():
    report = grade(SQUARE, square(lambda grad, x: x.mul_(2) * grad))
    assert "input untouched" in report.broken


def test_state_outside_ctx_fails_when_the_function_is_used_twice():
    kept = {}

    def forward(ctx, weight, ids):
        kept.update(ids=ids, zeros=torch.zeros_like(weight))
        return weight[ids]

    answer = function_of(forward, lambda ctx, grad: (kept["zeros"].index_put((kept["ids"],), grad, True), None))
    assert "applies the Function twice" in only_failure(TABLE, answer).message


@pytest.mark.parametrize(
    ("keep", "role"),
    [
        (lambda x, out: x.detach(), "the input `x`"),
        (lambda x, out: {"rows": [x[None]]}, "the input `x`"),
        (lambda x, out: out, "the output"),
        (lambda x, out: out.detach(), "the output"),
    ],
)
def test_an_input_or_output_on_ctx_is_found_in_any_wrapping(keep, role):
    def forward(ctx, x):
        out = x * x
        ctx.save_for_backward(x)
        ctx.kept = keep(x, out)
        return out

    failure = only_failure(SQUARE, function_of(forward, SquareWithSetup.backward))
    assert failure.rule == "saved tensors" and f"`ctx.kept` holds {role}" in failure.message


def by_backward(grad, x):
    with torch.enable_grad():
        leaf = x.detach().requires_grad_()
        (leaf * leaf * grad.detach()).sum().backward()
    return leaf.grad


def by_the_node(grad, x):
    with torch.enable_grad():
        return x.detach().requires_grad_().square().grad_fn(grad)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        (SQUARE, square(by_backward)),
        (SQUARE, square(by_the_node)),
        (TABLE, table(lambda grad, w, ids: torch.ops.aten.embedding_dense_backward(grad, ids, len(w), -1, False))),
    ],
)
def test_autograd_inside_backward_is_refused_in_any_spelling(name, answer):
    report = grade(name, answer)
    assert "no shortcut" in report.broken and report.score == 0


def test_fused_attention_is_refused_in_backward_too():
    class Fused(AttentionByQueryBlocks):
        @staticmethod
        def backward(ctx, grad):
            F.scaled_dot_product_attention(*ctx.saved_tensors)
            return AttentionByQueryBlocks.backward(ctx, grad)

    assert "scaled_dot_product_attention" in only_failure(ATTENTION, Fused).message


@pytest.mark.parametrize(
    "backward",
    [
        lambda grad, x: torch.stack([2 * a * g for a, g in zip(x.flatten(), grad.flatten(), strict=True)]).view_as(x),
        lambda grad, x: torch.stack(list(2 * x * grad)) if x.ndim else 2 * x * grad,
    ],
)
def test_a_loop_in_backward_is_found(backward):
    assert only_failure(SQUARE, square(backward)).rule == "no loop"


@pytest.mark.parametrize(
    ("backward", "rule"),
    [
        (lambda grad, x: torch.zeros(x.shape, dtype=x.dtype).copy_(2 * x * grad), "device"),
        (lambda grad, x: torch.full(x.shape, 2.0, dtype=x.dtype) * x * grad, "device"),
        (lambda grad, x: (2 * x * grad).float(), "dtype"),
    ],
)
def test_device_and_dtype_are_followed_through_backward(backward, rule):
    report = grade(SQUARE, square(backward))
    assert (report.broken, report.score) == ((rule,), 0.5)


@pytest.mark.parametrize(
    "backward",
    [
        lambda ctx, grad: 2 * ctx.saved_tensors[0].detach() * grad,
        lambda ctx, grad: 2 * ctx.saved_tensors[0] * grad.detach(),
        once_differentiable(SquareWithSetup.backward),
    ],
)
def test_both_paths_of_a_second_derivative_are_graded(backward):
    answer = type("Once", (SquareWithSetup,), {"backward": staticmethod(backward)})
    assert "a second time" in only_failure(SQUARE, answer).message


def test_tiles_that_are_kept_for_backward_break_the_memory_rule():
    class Hoarding(AttentionByQueryBlocks):
        @staticmethod
        def setup_context(ctx, inputs, output):
            AttentionByQueryBlocks.setup_context(ctx, inputs, output)
            q, k, _, block, _ = inputs
            ctx.tiles = [rows @ k.mT for rows in q.split(block, 2)]

    failure = only_failure(ATTENTION, Hoarding)
    assert (failure.rule, failure.essential) == ("memory", True)
    assert "1.0 `[T, T]` float32 tables" in failure.message


def test_linear_memory_passes_however_large_its_constant():
    class Roomy(AttentionByQueryBlocks):
        @staticmethod
        def backward(ctx, grad):
            _spare = grad.new_empty(100, ctx.block, grad.shape[2])
            return AttentionByQueryBlocks.backward(ctx, grad)

    assert grade(ATTENTION, Roomy).passed


def test_the_model_attention_passes_gradcheck():
    inputs = [torch.randn(1, 2, 5, 3, dtype=torch.float64, requires_grad=True) for _ in "qkv"]
    assert torch.autograd.gradcheck(model_solution("15_custom_functions", ATTENTION).apply, (*inputs, 2, True))


def test_a_gradient_of_the_wrong_shape_is_named_whatever_the_class_is_called():
    flawed = layer(lambda ctx, grad, x, weight, bias: (x, weight, bias.sum() if grad.ndim == 1 else bias))
    report = grade(LAYER, type("Mine", (flawed,), {}))
    assert "shape `[]` for `bias`" in report.failures[0].message
    assert "`sum(())`" in report.diagnoses[0]


def test_a_whole_mask_in_forward_alone_is_seen_under_the_peak_of_backward():
    right = model_solution("15_custom_functions", "BlockedAttentionFunction")

    class WithAMask(right):
        @staticmethod
        def forward(ctx, q, k, v, block, causal):
            if causal:
                q.new_ones(q.shape[2], q.shape[2], dtype=torch.bool).tril_()
            return right.forward(ctx, q, k, v, block, causal)

        @staticmethod
        def backward(ctx, grad):
            strips = [grad.new_empty(64, grad.shape[2]) for _ in range(8)]
            gradients = right.backward(ctx, grad)
            del strips
            return gradients

    report = grade("BlockedAttentionFunction", WithAMask)
    assert report.broken == ("memory",) and "the largest tensor" in str(report), report
