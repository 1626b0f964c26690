import sys
from collections import Counter
from graphlib import TopologicalSorter

import numpy as np

from autograder.catalog.ch16_mini_autograd.engine import Engine
from autograder.stages import STAGES
from tests.support.engines import OnClosures, OnOperations, OnTape


def order_by_counting_users(root, parents):
    users, found = Counter(), [root]
    for node in found:
        for parent in parents(node):
            found += [parent] * (parent not in users)
            users[parent] += 1
    order = [root]
    for node in order:
        for parent in parents(node):
            users[parent] -= 1
            order += [parent] * (users[parent] == 0)
    return order[::-1]


def order_by_asking_again(root, parents):
    placed, stack = {}, [root]
    while stack:
        missing = [parent for parent in parents(stack[-1]) if parent not in placed]
        if missing:
            stack.append(missing[-1])
        else:
            placed[stack.pop()] = True
    return list(placed)


def order_by_graphlib(root, parents):
    graph, waiting = {}, {root}
    while waiting:
        node = waiting.pop()
        graph[node] = parents(node)
        waiting.update(parent for parent in graph[node] if parent not in graph)
    return list(TopologicalSorter(graph).static_order())


def order_by_deep_recursion(root, parents):
    placed, limit = {}, sys.getrecursionlimit()

    def visit(node):
        for parent in parents(node):
            if parent not in placed:
                visit(parent)
        placed[node] = True

    sys.setrecursionlimit(30_000)
    visit(root)
    sys.setrecursionlimit(limit)
    return list(placed)


def fit_by_broadcasting(Tensor, x, y, steps, learning_rate):
    weight, bias = Tensor(np.zeros(x.shape[1]), requires_grad=True), Tensor([0], True)
    for _ in range(steps):
        weight.zero_grad()
        bias.grad = None
        error = (Tensor(x) * weight).sum(axis=1) + bias - Tensor(y)
        ((error * error).sum() / len(y)).backward()
        weight.data = weight.data - learning_rate * weight.grad
        bias.data[...] -= learning_rate * bias.grad
    return weight.data, bias.data[0]


def fit_with_a_column_of_ones(Tensor, x, y, steps, learning_rate):
    design, values = Tensor(np.c_[x, np.ones(len(x))]), np.zeros((x.shape[1] + 1, 1))
    for _ in range(steps):
        leaf = Tensor(values, requires_grad=True)
        prediction = (design @ leaf).reshape(shape=(-1,))
        prediction.backward(2 * (prediction.data - y) / len(y))
        values = values - learning_rate * leaf.grad
    return [values[:-1, 0], values[-1, 0]]


def fit_with_a_vector(Tensor, x, y, steps, learning_rate):
    weight, bias = Tensor(np.zeros(x.shape[1]), True), Tensor(0)
    bias.requires_grad = True
    for _ in range(steps):
        ((y - (x @ weight + bias)) ** 2).mean().backward()
        for leaf in (weight, bias):
            leaf.data -= learning_rate * leaf.grad
            leaf.grad *= 0
    return weight.data, bias.data


ANSWERS = {
    "topological_order": [order_by_counting_users, order_by_asking_again, order_by_graphlib, order_by_deep_recursion],
    # Engine is what every known mistake varies: unless it is right, they could fail for the wrong reason.
    **{f"Tensor.{name}": [OnClosures, OnOperations, OnTape, Engine] for name in (*STAGES, "random_graphs")},
    "fit_linear": [fit_by_broadcasting, fit_with_a_column_of_ones, fit_with_a_vector],
}
