"""The `mmdn-rt` command. Each subcommand imports what it needs when it runs."""

import atexit
import gc
import logging
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from mmdn_rt import __version__
from mmdn_rt.cli.doctor import doctor
from mmdn_rt.cli.evaluate import evaluate
from mmdn_rt.cli.export import export
from mmdn_rt.cli.track import track
from mmdn_rt.cli.train import label, preview, train
from mmdn_rt.core.errors import MmdnError
from mmdn_rt.core.interrupts import interrupts

_TYPER_INTERRUPTED = 130
_EXTRA_OF_MODULE = {
    **dict.fromkeys(
        ["torch", "lightning_fabric", "pydantic", "safetensors", "cachetools", "onnx", "onnxscript", "tensorboard"],
        "train",
    ),
    **dict.fromkeys(["matplotlib", "h5py", "scipy", "cpuinfo"], "evaluate"),
    "ai_edge_litert": "label",
    "ray": "ray",
}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mmdn-rt {__version__}")
        raise typer.Exit


def _overview(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False,
) -> None:
    """Track facial landmarks in video, and train, evaluate and export the models that do it."""


def run(*commands: Callable[..., None]) -> None:
    """Run one command, or a choice of several. A failure that the user can mend gets no traceback."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=len(commands) > 1)
    for command in commands:
        app.command()(command)
    if len(commands) > 1:
        app.callback()(_overview)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mmdn_rt").setLevel(logging.INFO)
    interrupts.install()
    # Searching the imported modules for garbage, now and at exit, is a sixth of a short run's time.
    gc.freeze()
    atexit.register(gc.freeze)
    try:
        app()
    except SystemExit as ending:
        sys.exit(interrupts.exit_status if ending.code == _TYPER_INTERRUPTED else ending.code)
    except (MmdnError, OSError) as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        extra = _EXTRA_OF_MODULE.get(error.name or "")
        if extra is None:
            raise
        sys.exit(f'Error: this command needs {error.name}. In a clone of mmdn_rt, run: pip install ".[{extra}]"')


def main() -> None:
    run(track, train, label, preview, evaluate, export, doctor)
