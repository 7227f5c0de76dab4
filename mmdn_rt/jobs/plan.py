"""From the command line's inputs and outputs to the jobs that are left to do."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from mmdn_rt.core.errors import InputError
from mmdn_rt.core.images import is_still
from mmdn_rt.jobs import folder_settings, migration
from mmdn_rt.jobs.inputs import Inputs, is_batch
from mmdn_rt.jobs.job import Job, Options, Source
from mmdn_rt.jobs.ledger import Record, real
from mmdn_rt.jobs.naming import Request, choose_names
from mmdn_rt.video.encoding import VIDEO_FORMATS
from mmdn_rt.video.results import RESULT_FORMATS

RENDERED_IMAGES = (".png", ".jpg", ".jpeg", ".webp")


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    # Of the inputs that an earlier run has finished: how many, and how many of those with models since replaced.
    finished: int = 0
    finished_with_old_weights: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    errors: list[str] = field(default_factory=list)
    # Each input's result file, finished or not.
    results: dict[Path, Path] = field(default_factory=dict)
    # The new outputs whose usual name is another file's.
    renamed: dict[Path, Path] = field(default_factory=dict)
    # The one file that the results are to be joined into.
    table: Path | None = None


def parts_folder(table: Path) -> Path:
    """Where each input's result waits until the table is joined, so that a stopped run can go on."""
    return table.with_name(f"{table.name}.parts")


def plan_jobs(
    sources: Sequence[Source], out: Path | None, render: Path | None, suffix: str, options: Options, overwrite: bool
) -> Plan:
    """`suffix` is the format of results whose name is not given."""
    for path in (out, render):
        if path and os.path.isfile(path) and any(isinstance(s, Path) and _is_same(s, path) for s in sources):
            raise InputError(f"{path} is also an input, and would be overwritten. Choose another output.")
    if not is_batch(sources):
        return _plan_one(sources[0], out, render, suffix, options, overwrite)
    table = None
    if out and not os.path.isdir(out) and out.suffix.lower() in RESULT_FORMATS:
        table, out, suffix = out, parts_folder(out), out.suffix.lower()
    for option, folder in (("--out", out), ("--render", render)):
        if (
            folder
            and not os.path.isdir(folder)
            and (os.path.lexists(folder) or folder.suffix.lower() in (*VIDEO_FORMATS, *RENDERED_IMAGES))
        ):
            raise InputError(f"With several inputs, or a folder, {option} {folder} must be a folder.")
    return _plan_batch(sources, out, render, table, suffix, options, overwrite)


def _is_same(first: Path, second: Path) -> bool:
    return os.path.exists(first) and first.samefile(second)


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) or not (path.suffix or os.path.lexists(path))


def _render_suffix(source: Source) -> str:
    return ".png" if isinstance(source, Path) and is_still(source) else ".mp4"


def _check_suffix(option: str, path: Path | None, allowed: Collection[str]) -> None:
    if path is not None and not _is_folder(path) and path.suffix.lower() not in allowed:
        raise InputError(f"{option} {path} must end in {', '.join(allowed)}, or be a folder.")


def _name_outputs(requests: list[Request], plan: Plan) -> dict[Request, tuple[Path, Record | None]]:
    records = {request: request.earlier_record() for request in requests}
    named = {}
    for request, path in choose_names(records).items():
        record = records[request]
        named[request] = path, record if record and record.output == path else None
        if record is None and os.path.lexists(request.plain):
            plan.renamed[path] = request.plain
    return named


def _plan_one(
    source: Source, out: Path | None, render: Path | None, suffix: str, options: Options, overwrite: bool
) -> Plan:
    """A single input is always tracked anew."""
    _check_suffix("--out", out, RESULT_FORMATS)
    if isinstance(source, Path) and not os.path.exists(source):
        raise InputError(f"There is no file {source}.")
    render_suffix = _render_suffix(source) if render else ""
    _check_suffix("--render", render, RENDERED_IMAGES if render_suffix == ".png" else VIDEO_FORMATS)
    plan, made_with = Plan(), folder_settings.describe(options)
    name = source.name if isinstance(source, Path) else "live"
    result, drawing = (
        Request(source, folder / name, ending) if folder and _is_folder(folder) else None
        for folder, ending in ((out, suffix), (render, render_suffix))
    )
    requests = [request for request in (result, drawing) if request]
    migration.adopt(requests, options.settings, overwrite=True)
    named = _name_outputs(requests, plan)
    out, render = named[result][0] if result else out, named[drawing][0] if drawing else render
    derived = frozenset(path for path, _ in named.values())
    for folder in {path.parent for path in derived}:
        try:
            folder_settings.check_folders([folder], options, made_with, besides=derived)
        except InputError:
            if not overwrite:
                raise
        else:
            folder_settings.remember([folder], made_with)
    # A render is always recorded, or a later run over its folder would track it.
    recorded = [path for path in (out, render) if path and (path == render or folder_settings.settings_of(path.parent))]
    plan.jobs.append(Job(source, out, render, derived, derived.union(recorded), made_with))
    return plan


def _old_renders(inputs: Inputs) -> Iterator[Request]:
    """The renders that 0.2.0 may have left among the inputs, wherever this run's go."""
    roots = set(map(cache(migration.old_root), (path.parent for path in inputs.names)))
    for root in filter(None, roots):
        for source, name in inputs.names.items():
            beside = [real(source)] if root in real(source).parents else []
            yield from (Request(source, path, _render_suffix(source)) for path in (root / name, *beside))


def _plan_batch(
    sources: Sequence[Source],
    out: Path | None,
    render: Path | None,
    table: Path | None,
    suffix: str,
    options: Options,
    overwrite: bool,
) -> Plan:
    inputs, made_with = Inputs.find(sources), folder_settings.describe(options)
    migration.adopt(_old_renders(inputs), options.settings, overwrite)
    inputs.drop_own_renders()
    plan = Plan(skipped=+inputs.skipped, errors=inputs.errors, table=table)
    if not inputs.names and not inputs.errors:
        others = f" It holds only: {describe_skipped(plan.skipped)}." if plan.skipped else ""
        raise InputError(f"There are no videos or images in {', '.join(map(str, sources))}.{others}")
    results = {source: Request(source, out / name, suffix) for source, name in inputs.names.items() if out}
    drawings = {
        source: Request(source, render / name, _render_suffix(source))
        for source, name in inputs.names.items()
        if render
    }
    requests = [*results.values(), *drawings.values()]
    folders = sorted({request.name.parent for request in requests} | set(filter(None, (out, render))))
    if not overwrite:
        folder_settings.check_folders(folders, options, made_with, besides=())
    migration.adopt(requests, options.settings, overwrite)
    folder_settings.remember(folders if requests else [], made_with)
    named = _name_outputs(requests, plan)

    def is_finished(record: Record | None, source: Path) -> bool:
        if overwrite or record is None or folder_settings.differences(record.made_with, options, made_with):
            return False
        # Other weights may give other columns, and a table has one header.
        if table and folder_settings.has_other_weights(record.made_with, made_with):
            return False
        return record.is_current(source)

    for source in inputs.names:
        outputs = [named[wanted[source]] if source in wanted else (None, None) for wanted in (results, drawings)]
        result, drawing = (None if is_finished(record, source) else path for path, record in outputs)
        if result or drawing or not requests:
            derived = frozenset(filter(None, (result, drawing)))
            plan.jobs.append(Job(source, result, drawing, derived, derived, made_with))
        else:
            plan.finished += 1
            plan.finished_with_old_weights += any(
                folder_settings.has_other_weights(record.made_with, made_with) for _, record in outputs if record
            )
    plan.results = {source: named[request][0] for source, request in results.items()}
    return plan


def describe_skipped(skipped: Counter[str]) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in skipped.most_common())
