"""Whether a program keeps an object for later, or only a running call has it."""

import gc
from contextvars import Context
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType, ModuleType

# Each step reads the whole heap, and compares it with each holder of the step before.
_MOST_STEPS = 8
_MOST_HOLDERS = 64

_PARTS_OF_A_CALL = (FrameType, CoroutineType, GeneratorType, AsyncGeneratorType, Context)


def is_kept_by_a_module(target: object) -> bool:
    """Reports whether a module's variable leads to the target, as through a cache or a singleton."""
    seen = {id(target)}
    holders: tuple[object, ...] = (target,)
    for _ in range(_MOST_STEPS):
        # Only type() is asked, since isinstance would wake lazy proxies.
        found = [h for h in gc.get_referrers(*holders) if id(h) not in seen and type(h) not in _PARTS_OF_A_CALL]
        if any(issubclass(type(holder), ModuleType) for holder in found):
            return True
        if not found:
            break
        holders = tuple(found[:_MOST_HOLDERS])
        seen.update(map(id, holders))
    return False
