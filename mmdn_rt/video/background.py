"""Handing frames from one thread to another."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing


class FrameQueue[T]:
    """A short queue with one reader, in which a new item takes the place of the oldest."""

    def __init__(self, capacity: int = 1) -> None:
        self.dropped = 0
        self._waiting: deque[T] = deque(maxlen=capacity)
        self._changed = threading.Condition()
        self._is_closed = self._is_reader_busy = False

    def put(self, item: T, patience: float | None = 0) -> bool:
        """Wait up to `patience` seconds for room (None: for ever), then add the item. False if the queue is closed."""
        with self._changed:
            has_room = self._changed.wait_for(
                lambda: self._is_closed or len(self._waiting) != self._waiting.maxlen, patience
            )
            if not self._is_closed:
                self.dropped += not has_room
                self._waiting.append(item)
                self._changed.notify_all()
            return not self._is_closed

    def __iter__(self) -> Iterator[T]:
        """The items, until the queue is closed and empty."""
        while True:
            with self._changed:
                self._is_reader_busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._waiting or self._is_closed)
                if not self._waiting:
                    return
                item, self._is_reader_busy = self._waiting.popleft(), True
                self._changed.notify_all()
            yield item

    def join(self, timeout: float | None = None) -> None:
        """Wait until the reader has dealt with every item."""
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting and not self._is_reader_busy, timeout)

    def close(self, *, discard: bool = False) -> None:
        with self._changed:
            self._is_closed = True
            if discard:
                self._waiting.clear()
            self._changed.notify_all()


def in_background[T](
    items: Generator[T], *, drop: bool, ahead: int = 1, patience: Callable[[T], float] = lambda item: 0
) -> Generator[T]:
    """Yield `items`, produced on another thread.

    When `ahead` are waiting it pauses, or with `drop` it drops the oldest once the new item's `patience` has run out.
    """
    queue = FrameQueue[T](ahead)
    failure: Exception | None = None

    def produce() -> None:
        nonlocal failure
        try:
            with closing(items):
                for item in items:
                    if not queue.put(item, patience(item) if drop else None):
                        return
        except Exception as error:
            failure = error
        finally:
            queue.close()

    thread = threading.Thread(target=produce, name="mmdn_rt reader", daemon=True)
    thread.start()
    try:
        yield from queue
    finally:
        queue.close(discard=True)
        thread.join(2 if drop else None)  # a stalled stream closes by itself when it times out
    if failure is not None:
        raise failure
