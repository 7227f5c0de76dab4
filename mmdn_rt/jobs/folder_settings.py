"""A folder of results remembers its settings and models, so that it never mixes two kinds."""

import json
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmdn_rt.core.errors import InputError
from mmdn_rt.core.files import digest, replacing
from mmdn_rt.jobs import migration
from mmdn_rt.jobs.job import Options
from mmdn_rt.jobs.ledger import RECORDS, recorded_outputs
from mmdn_rt.models.registry import model_file

SETTINGS_FILE = Path(RECORDS, "settings.json")


def _content(model: str | Path) -> str:
    return digest(model_file(model).read_bytes())


def describe(options: Options) -> dict[str, Any]:
    """All that changes the results. A model counts by its content, which training on changes under the same name."""
    settings = options.settings
    return {
        "model": _content(settings.model),
        "detector": "mediapipe" if settings.detector == "mediapipe" else _content(settings.detector_model),
        "max_faces": settings.max_faces,
        "min_face": settings.min_face,
        "min_score": settings.min_score,
        "smoothing": settings.smoothing,
        "mesh": options.mesh,
    }


def settings_of(folder: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads((folder / SETTINGS_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return migration.old_settings(folder)


def differences(earlier: dict[str, Any], options: Options, wanted: dict[str, Any]) -> list[str]:
    """The command-line options in which earlier results differ from the wanted ones."""
    earlier = migration.upgraded(earlier, options.settings, wanted)
    return [f"--{name.replace('_', '-')}" for name in wanted if earlier.get(name) != wanted[name]]


def has_other_weights(earlier: dict[str, Any], wanted: dict[str, Any]) -> bool:
    return any(earlier.get(name) != wanted[name] for name in ("model", "detector"))


def check_folders(folders: Iterable[Path], options: Options, wanted: dict[str, Any], besides: Collection[Path]) -> None:
    """Refuse a folder that holds results of other settings, `besides` those that are being replaced anyway."""
    for folder in folders:
        earlier = settings_of(folder)
        if earlier is None or not (changed := differences(earlier, options, wanted)):
            continue
        if any(path not in besides for path in (*recorded_outputs(folder), *migration.old_outputs(folder))):
            raise InputError(
                f"{folder} holds results that were made with another choice of {' and '.join(changed)}. "
                "Choose another folder, or add --overwrite to replace them."
            )


def remember(folders: Iterable[Path], wanted: dict[str, Any]) -> None:
    for folder in folders:
        if settings_of(folder) != wanted:
            # A folder that cannot be written to is reported by the jobs that need it.
            with suppress(OSError), replacing(folder / SETTINGS_FILE) as scratch:
                scratch.write_text(json.dumps(wanted, indent=1))


def forget(folder: Path) -> None:
    """Remove a folder, and those in it, as far as they hold nothing but their settings."""
    for inner, _, files in os.walk(folder, topdown=False):
        with suppress(OSError):
            if Path(inner).name == RECORDS and files == [SETTINGS_FILE.name]:
                Path(inner, SETTINGS_FILE.name).unlink()
            os.rmdir(inner)
