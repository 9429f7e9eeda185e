"""Rate limits, shared through Redis where that is the broker, and else kept by each process.

A rule reads like "10/15 minutes", and a key is any values that name what is being counted.
"""

import hashlib
import logging
import math
import time
from collections.abc import Callable
from typing import TypeVar

from limits import parse
from limits.errors import StorageError
from limits.storage import MemoryStorage, RedisStorage
from limits.strategies import MovingWindowRateLimiter, RateLimiter
from redis.backoff import NoBackoff
from redis.retry import Retry

from app.core.errors import TooMany
from app.core.settings import cached
from app.jobs.settings import job_settings

log = logging.getLogger(__name__)
T = TypeVar("T")


def spend(rule: str, *key: object) -> None:
    """Count one use, or raise TooMany if the rule's allowance is spent."""
    if not _ask(lambda limiter: limiter.hit(parse(rule), _name(key))):
        raise _too_many(rule, key)


def check(rule: str, *key: object) -> None:
    """Raise TooMany if the rule's allowance is spent, and count nothing."""
    if not _ask(lambda limiter: limiter.test(parse(rule), _name(key))):
        raise _too_many(rule, key)


def forget(rule: str, *key: object) -> None:
    _ask(lambda limiter: limiter.clear(parse(rule), _name(key)))


def _too_many(rule: str, key: tuple[object, ...]) -> TooMany:
    window = _ask(lambda limiter: limiter.get_window_stats(parse(rule), _name(key)))
    seconds = max(1, math.ceil(window.reset_time - time.time()))
    return TooMany(
        f"Too many attempts. Try again in {math.ceil(seconds / 60)} min.", retry_after=seconds
    )


def _name(key: tuple[object, ...]) -> str:
    """Keys hold what users typed; a hash is short, and keeps that out of Redis."""
    return hashlib.sha256(repr(key).encode()).hexdigest()


def _ask(question: Callable[[RateLimiter], T]) -> T:
    """While Redis is down, people can still sign in, and each process still limits them."""
    if shared := _shared_limiter():
        try:
            return question(shared)
        except StorageError as error:
            log.warning("Rate limits are kept in memory: %s", error.storage_error)
    return question(_own_limiter())


@cached
def _own_limiter() -> RateLimiter:
    return MovingWindowRateLimiter(MemoryStorage())


@cached
def _shared_limiter() -> RateLimiter | None:
    if job_settings().is_embedded:
        return None
    store = RedisStorage(
        job_settings().broker_url,
        wrap_exceptions=True,
        socket_timeout=1,
        socket_connect_timeout=1,
        retry=Retry(NoBackoff(), 1),  # type: ignore[arg-type]  # passed on to the Redis client
    )
    return MovingWindowRateLimiter(store)
