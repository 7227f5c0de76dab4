"""Running a source of frames on its own thread."""

import threading
from collections import deque
from collections.abc import Generator
from contextlib import closing
from typing import TypeVar

T = TypeVar("T")


def in_background(items: Generator[T, None, None], *, drop: bool, ahead: int = 1) -> Generator[T, None, None]:
    """Yield `items`, produced on another thread. When `ahead` are waiting, drop the oldest or else pause."""
    waiting: deque[T] = deque(maxlen=ahead)
    changed = threading.Condition()
    finished = abandoned = False
    failure: Exception | None = None

    def produce() -> None:
        nonlocal finished, failure
        try:
            with closing(items):
                for item in items:
                    with changed:
                        changed.wait_for(lambda: drop or abandoned or len(waiting) < ahead)
                        if abandoned:
                            return
                        waiting.append(item)
                        changed.notify()
        except Exception as error:
            failure = error
        finally:
            with changed:
                finished = True
                changed.notify()

    thread = threading.Thread(target=produce, name="mmdn_rt reader", daemon=True)
    thread.start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: waiting or finished)
                if not waiting:
                    break
                item = waiting.popleft()
                changed.notify()
            yield item
    finally:
        with changed:
            abandoned = True
            changed.notify()
        thread.join()
    if failure is not None:
        raise failure
