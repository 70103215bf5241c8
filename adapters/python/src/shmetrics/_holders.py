"""Whether a program keeps an object for later, or only running calls have it."""

import gc
from contextvars import Context
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType, ModuleType

# Each step reads the whole heap, and compares it with each holder of the step before.
_MOST_STEPS = 8
_MOST_HOLDERS = 64

_PARTS_OF_A_CALL = (FrameType, CoroutineType, GeneratorType, AsyncGeneratorType, Context)


def is_kept(target: object) -> bool:
    """Reports whether the target is part of a module or of a large structure, as of a cache or a server.

    What a call has made for itself, or handed to an executor, has only a short chain of holders.
    """
    seen = {id(target): target}
    holders: tuple[object, ...] = (target,)
    for _ in range(_MOST_STEPS):
        ours = {id(seen), id(holders)}
        # Only type() is asked, since isinstance would wake lazy proxies.
        holders = tuple(
            holder
            for holder in gc.get_referrers(*holders)
            if id(holder) not in seen and id(holder) not in ours and type(holder) not in _PARTS_OF_A_CALL
        )
        if not holders:
            return False
        if len(holders) > _MOST_HOLDERS or any(issubclass(type(holder), ModuleType) for holder in holders):
            break
        seen |= {id(holder): holder for holder in holders}
    return True
