"""What `Landmarker` and all the trackers share: their settings and their lifetime."""

import inspect
import threading
from collections.abc import Callable
from typing import Any, Concatenate, Self

from mmdn_rt.core.schemas import Schema
from mmdn_rt.tracking.engine import Engine
from mmdn_rt.tracking.settings import Settings


def _init_with_keywords_of[**P](
    settings: Callable[P, Settings], init: Callable[[Any, Settings], None]
) -> Callable[Concatenate[Any, P], None]:
    """An `__init__` in which editors, type checkers and `help` all see the fields of `Settings`."""

    def __init__(self: Any, /, *args: P.args, **keywords: P.kwargs) -> None:
        init(self, settings(*args, **keywords))

    vars(__init__)["__signature__"] = inspect.signature(Settings.__init__)
    __init__.__doc__ = Settings.__doc__
    return __init__


class Driver:
    def _open(self, settings: Settings) -> None:
        self._engine = Engine(settings)
        self._lock = threading.RLock()
        self._start()

    __init__ = _init_with_keywords_of(Settings, _open)

    def _start(self) -> None:
        """Set up whatever is kept from one frame to the next."""

    @property
    def backend(self) -> str:
        """The name of the back end that runs."""
        return self._engine.backend_name

    @property
    def precision(self) -> str:
        """The arithmetic of the convolutions: "int8", "fp16" or "fp32"."""
        return self._engine.precision

    @property
    def schema(self) -> Schema:
        return self._engine.schema

    @property
    def terms(self) -> str:
        """The terms of use of the weights that run: a line for the model, and one for its detector."""
        return self._engine.terms

    def close(self) -> None:
        """Free the networks. Closing twice does no harm."""
        with self._lock:
            self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
