"""How pure code asks a cloud for something: it names a Query and reads the Fact, once there is one."""

from typing import ClassVar, Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Query(Struct, Generic[T], frozen=True):
    shapes_template: ClassVar[bool] = True
    """If true, a group has no template until the query has been tried once."""


class Fact(Struct, Generic[T], frozen=True):
    value: T | None = None
    """The last good answer. None with no problem means that the cloud knows no such thing."""
    problem: str = ""
    """Why there is no answer, or why the answer is out of date."""

    @property
    def current(self) -> T | None:
        return None if self.problem else self.value
