"""Ways to replace the client's functions and methods."""

import enum
import functools
import types
from collections.abc import Callable
from typing import TypeVar, cast

from . import _core

F = TypeVar("F", bound=Callable[..., object])


class Method(enum.IntEnum):
    """The methods of core/methods.c."""

    LABELS = 0
    COUNTER_INC = 1
    GAUGE_INC = 2
    GAUGE_DEC = 3
    GAUGE_SET = 4
    HISTOGRAM_OBSERVE = 5
    SUMMARY_OBSERVE = 6


def replace_method(owner: type, name: str, replacement: Callable[..., object]) -> None:
    setattr(owner, name, functools.wraps(getattr(owner, name))(replacement))


def accelerate(owner: type, name: str, method: Method, attribute: str, fallback: Callable[..., object]) -> None:
    """Replaces a method by one in C, which calls fallback unless the instance's attribute can do the work."""
    fallback_name = f"_shmetrics_{name}"
    setattr(owner, fallback_name, fallback)
    setattr(owner, name, _core.make_method(method, owner, attribute, fallback_name))


def copy_function(function: F) -> F:
    """Returns a copy that replace_function does not change."""
    source = cast(types.FunctionType, function)
    copy = types.FunctionType(source.__code__, source.__globals__, source.__name__, source.__defaults__)
    copy.__kwdefaults__ = source.__kwdefaults__
    return cast(F, copy)


def _forward(*args: object, _replacement: Callable[..., object], **kwargs: object) -> object:
    return _replacement(*args, **kwargs)


def replace_function(function: Callable[..., object], replacement: Callable[..., object]) -> None:
    """Changes the function in place, since the application may have imported it by name already."""
    target = cast(types.FunctionType, function)
    vars(target)["__wrapped__"] = copy_function(function)
    target.__code__ = _forward.__code__
    target.__defaults__ = None
    target.__kwdefaults__ = {"_replacement": replacement}
