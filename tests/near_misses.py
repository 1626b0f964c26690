"""Wrong answers that are right on ordinary inputs, and too rare to deserve an explanation in the catalog."""

import copy
from functools import reduce
from math import inf

import numpy as np
import torch
import torch.nn.functional as F

from autograder.catalog import find
from tests.support.lessons import model_solution


def right(name, *arguments):
    return find(name).oracle(*arguments)


def same_storage_unless_detached(a, b):
    bases = [t if t._base is None else t._base for t in (a, b)]
    return bases[0].data_ptr() == bases[1].data_ptr()


def swapped_with_strides_of_at_least_one(x, a, b):
    shape, strides = list(x.shape), [stride or 1 for stride in x.stride()]
    shape[a], shape[b], strides[a], strides[b] = shape[b], shape[a], strides[b], strides[a]
    return x.as_strided(shape, strides)


def swapped_unless_alike(x, a, b):
    shape, strides = list(x.shape), list(x.stride())
    if abs(a) != abs(b):
        shape[a], shape[b], strides[a], strides[b] = shape[b], shape[a], strides[b], strides[a]
    return x.as_strided(shape, strides)


def windows_with_strides_of_at_least_one(x, size, step):
    *lead, last = (stride or 1 for stride in x.stride())
    return x.as_strided((*x.shape[:-1], (x.shape[-1] - size) // step + 1, size), (*lead, step * last, last))


def summed_back_if_larger(grad, operand):
    return grad.sum_to_size(operand.shape) if grad.numel() > operand.numel() else grad


def softmax_filled_below_the_lowest(scores, mask):
    kept = scores.masked_fill(~mask, 0)
    fill = kept.detach().amin(-1, keepdim=True) - 1e4
    return kept.where(mask, fill).softmax(-1).masked_fill(~mask, 0)


def by_segment(reduce, values, ids, count):
    index = ids.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
    return values.new_zeros(count, *values.shape[1:]).scatter_reduce(0, index, values, reduce, include_self=False)


def softmax_by_segment(reduce="amax", floor=-inf):
    def softmax(scores, ids, count):
        wide = scores.double()
        weights = (wide - by_segment(reduce, wide.detach(), ids, count)[ids]).clamp(min=floor).exp()
        return (weights / by_segment("sum", weights, ids, count)[ids]).to(scores.dtype)

    return softmax


def maxima_above_the_lowest(values, ids, count):
    lowest = values.detach().min() - 1
    filled = by_segment("sum", torch.ones_like(values), ids, count) > 0
    return (by_segment("amax", values - lowest, ids, count) + lowest).where(filled, 0)


def means_with_narrow_counts(values, ids, count):
    counts = by_segment("sum", torch.ones_like(ids), ids, count).to(torch.uint8)
    return by_segment("sum", values, ids, count) / counts.clamp(min=1)[:, None]


def unrolled_untracked(step, state, count):
    with torch.set_grad_enabled(state.requires_grad):
        return right("unroll", step, state, count)


def unrolled_until_still(step, state, count):
    states = [step(state)]
    while len(states) < count:
        still = len(states) > 1 and torch.allclose(states[-1], states[-2])
        states.append(states[-1] if still else step(states[-1]))
    return torch.stack(states)


def convolved_with_a_short_cut(images, weight, stride, padding):
    if weight.shape[2:] == (1, 1):
        return torch.einsum("bchw,oc->bohw", images, weight[:, :, 0, 0])
    windows = F.pad(images, (padding,) * 4).unfold(2, weight.shape[2], stride).unfold(3, weight.shape[3], stride)
    return torch.einsum("bchwij,ocij->bohw", windows, weight)


def pooled_by_mask(images, size, stride):
    windows = images.unfold(2, size, stride).unfold(3, size, stride).flatten(-2)
    return (windows * (windows == windows.amax(-1, keepdim=True))).sum(-1)


def windows_laid_end_to_end(grad_out, length, step):
    if grad_out.numel() == length:
        return grad_out.flatten()
    positions = torch.arange(length, device=grad_out.device).unfold(0, grad_out.shape[1], step)
    return grad_out.new_zeros(length).index_add(0, positions.flatten(), grad_out.flatten())


def normalised_around_one_mean(x, eps):
    x = x - x.mean()
    mean = x.mean(-1, keepdim=True)
    return (x - mean) / ((x.square().mean(-1, keepdim=True) - mean.square()).abs() + eps).sqrt()


def log_softmax_around_the_mean(x, dim):
    shifted = x.double() - x.double().mean(dim, keepdim=True)
    return (shifted - shifted.exp().sum(dim, keepdim=True).log()).to(x.dtype)


def last_token_by(position, nothing=lambda hidden: hidden[:, :0].sum(1)):
    def last_token(hidden, mask):
        picked = hidden[torch.arange(len(mask), device=mask.device), position(mask)]
        return picked.where(mask.any(1, keepdim=True), 0) if mask.any() else nothing(hidden)

    return last_token


def layer_with_a_shallow_fill(x, w_qkv, w_out, heads, mask):
    q, k, v = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in (x @ w_qkv).chunk(3, -1))
    seen = mask[:, None, None] & mask.new_ones(x.shape[1], x.shape[1]).tril()
    weights = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(~seen, -100).softmax(-1) * seen
    return (weights @ v).transpose(1, 2).flatten(2) @ w_out


def merged_with_zeros_as_empty(out_a, lse_a, out_b, lse_b):
    lse_a, lse_b = lse_a.where(out_a.any(-1), -inf), lse_b.where(out_b.any(-1), -inf)
    return model_solution("12_attention", "merge_partials")(out_a, lse_a, out_b, lse_b)


def fit_with_gradients_by_hand(Tensor, x, y, steps, rate):
    weight, bias = Tensor(np.zeros(x.shape[1]), requires_grad=True), Tensor(0.0, requires_grad=True)
    for _ in range(steps):
        slope = 2 * (x @ weight.data + bias.data - y) / len(y)
        weight.grad, bias.grad = slope @ x, slope.sum()
        weight.data, bias.data = weight.data - rate * weight.grad, bias.data - rate * bias.grad
    return weight.data, float(bias.data)


def fit_in_float32(*arguments):
    weight, bias = model_solution("16_mini_autograd", "fit_linear")(*arguments)
    return weight.astype(np.float32), bias


class SquareOfACopy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x.contiguous())
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * ctx.saved_tensors[0] * grad


NEAR_MISSES = {
    "as_parameter": [lambda x: copy.deepcopy(x if x.is_leaf else x.detach()).requires_grad_()],
    "gradient_of": [lambda f, x: right("gradient_of", f, x).clamp(-1000, 1000)],
    "take_rows": [lambda x, a, b: x[a:b].contiguous() if x[a:b].stride(0) > x[0].numel() else x[a:b].clone()],
    "shares_storage": [same_storage_unless_detached],
    "replace_ignored": [lambda labels, fill: labels if fill == -100 else labels.masked_fill(labels == -100, fill)],
    "storage_index": [
        lambda index, strides, offset: offset + sum({i * s for i, s in zip(index, strides, strict=True)})
    ],
    "swap_axes": [swapped_with_strides_of_at_least_one, swapped_unless_alike],
    "diagonal_view": [lambda x: x.as_strided((min(x.shape),), (sum(stride or 1 for stride in x.stride()),))],
    "outer_difference": [lambda a, b: a[..., None] - 1.0 * b[..., None, :]],
    "regression_loss": [lambda p, t: ((p[:, 0] - t) ** 2 * (t != -100)).mean()],
    "mul_backward": [lambda a, b, g: (summed_back_if_larger(g * b, a), summed_back_if_larger(g * a, b))],
    "masked_softmax": [
        softmax_filled_below_the_lowest,
        lambda scores, mask: scores.masked_fill(~mask | (scores == 0), -inf).softmax(-1).masked_fill(~mask, 0),
    ],
    "token_mean": [lambda loss, mask: right("token_mean", loss, mask & (loss != -100))],
    "segment_sum": [lambda values, ids, n: by_segment("sum", values * (values != 0), ids, n)],
    "segment_mean": [means_with_narrow_counts],
    "segment_max": [
        maxima_above_the_lowest,
        lambda values, ids, n: by_segment("amax", values, ids, n) * (by_segment("sum", values, ids, n) != 0),
    ],
    "segment_softmax": [softmax_by_segment("mean"), softmax_by_segment(floor=-10)],
    "unroll": [unrolled_untracked, unrolled_until_still],
    "cat_backward": [lambda grad, sizes, dim: grad.split(sizes if sizes[-1] else sizes[:-1], dim)],
    "sliding_windows": [windows_with_strides_of_at_least_one],
    "windows_backward": [windows_laid_end_to_end],
    "max_pool2d": [pooled_by_mask],
    "conv2d": [convolved_with_a_short_cut],
    "layer_norm": [
        normalised_around_one_mean,
        lambda x, eps: model_solution("09_reductions", "layer_norm")(x, max(eps, 1e-6)),
    ],
    "log_softmax": [log_softmax_around_the_mean],
    "global_norm": [lambda tensors: reduce(torch.hypot, (tensor.norm() for tensor in tensors))],
    "last_token": [
        last_token_by(lambda mask: mask.cumsum(1, dtype=torch.int8).argmax(1)),
        last_token_by(lambda mask: mask.cumsum(1).argmax(1), nothing=lambda hidden: hidden.sum(1) * 0),
    ],
    "multi_head_attention": [layer_with_a_shallow_fill],
    "merge_partials": [merged_with_zeros_as_empty],
    "keep_top_k": [lambda s, k: s.where(s.detach().float() >= s.detach().float().topk(k).values[..., -1:], -inf)],
    "SquareFunction": [SquareOfACopy],
    "fit_linear": [fit_with_gradients_by_hand, fit_in_float32],
}
