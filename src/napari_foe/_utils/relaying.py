"""Passing on the progress of work that is written as a generator."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import TypeVar, cast

Yielded = TypeVar("Yielded")
Value = TypeVar("Value")


def relayed(
    work: Generator[float, None, Value], convert: Callable[[float], Yielded]
) -> Generator[Yielded, None, Value]:
    """Do `work`, `convert` each share of it that is done, and return what it returns."""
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
    """Do `work` as the part of a larger one whose shares run from `first` to `last`."""
    return relayed(work, lambda share: first + share * (last - first))
