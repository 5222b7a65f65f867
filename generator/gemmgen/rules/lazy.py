"""Fields of a result that are worked out only when somebody reads them."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Lazy(Generic[T]):
    """A dataclass field that takes a value, or a function that is called on the first read."""

    def __init__(self, default: T) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self._default
        stored = instance.__dict__
        if callable(stored[self._name]):
            stored[self._name] = stored[self._name]()
        value: T = stored[self._name]
        return value

    def __set__(self, instance: Any, value: T | Callable[[], T]) -> None:
        instance.__dict__[self._name] = value


def resolved_state(result: Any) -> dict[str, Any]:
    """A `__getstate__` for a dataclass with `Lazy` fields, whose functions cannot be pickled."""
    return {name: getattr(result, name) for name in result.__dataclass_fields__}
