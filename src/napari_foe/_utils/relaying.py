"""Passing on the progress of work that is written as a generator."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import TypeVar, cast

Yielded = TypeVar("Yielded")
Value = TypeVar("Value")


def relayed(
    work: Generator[float, None, Value], convert: Callable[[float], Yielded]
) -> Generator[Yielded, None, Value]:
    """Run `work`, yield each fraction done through `convert`, and return what it returns."""
    with closing(work):
        while True:
            try:
                share = next(work)
            except StopIteration as end:
                return cast(Value, end.value)
            yield convert(share)


def scaled(
    work: Generator[float, None, Value], first: float, last: float
) -> Generator[float, None, Value]:
    """Run `work`, with its progress mapped from [0, 1] to [`first`, `last`]."""
    return relayed(work, lambda share: first + share * (last - first))
