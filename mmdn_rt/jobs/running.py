"""Running the track command's jobs, with a progress bar and a report. Each function returns the exit status."""

import dataclasses
import os
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from mmdn_rt.core.cpu import usable_cores
from mmdn_rt.core.images import IMAGE_SUFFIXES
from mmdn_rt.core.interrupts import interrupts
from mmdn_rt.jobs import folder_settings, ledger
from mmdn_rt.jobs.job import Job, Options, Outcome
from mmdn_rt.jobs.outputs import claim_partial, writing
from mmdn_rt.jobs.plan import Plan, describe_skipped, parts_folder
from mmdn_rt.jobs.pool import Slot, run_jobs
from mmdn_rt.jobs.processes import ProcessSlot
from mmdn_rt.jobs.table import join_results
from mmdn_rt.jobs.worker import Worker

FAILED = 1
# A process takes about as long to start as this many pictures take to do.
IMAGES_PER_WORKER = 30
MOST_RENAMES_SHOWN = 10

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _progress() -> Progress:
    return Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=_console, refresh_per_second=4)


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


def _listed(paths: Sequence[Path]) -> str:
    return " and ".join(map(str, paths))


def _report_plan(plan: Plan) -> None:
    for error in plan.errors:
        _console.print(f"Error: {error}")
    if plan.skipped:
        _console.print(f"Not tracked: {describe_skipped(plan.skipped)}.")
    for new, usual in list(plan.renamed.items())[:MOST_RENAMES_SHOWN]:
        _console.print(f"{usual} is another file, and stays as it is. Writing {new} instead.")
    if len(plan.renamed) > MOST_RENAMES_SHOWN:
        _console.print(f"The same goes for {len(plan.renamed) - MOST_RENAMES_SHOWN} more.")
    if plan.finished_with_old_weights:
        _console.print(
            f"Keeping the results that earlier weights made for {_count(plan.finished_with_old_weights, 'input')}. "
            "They may lack the newer columns. --overwrite makes them again."
        )


def _report_failure(outcome: Outcome) -> None:
    if not outcome.interrupted:
        _console.print(f"Error: {outcome.error}")
    if outcome.written:
        _console.print(f"{_listed(outcome.written)} is complete.")
    if outcome.partial_files:
        _console.print(f"The first {_count(outcome.frames, 'frame')} are in {_listed(outcome.partial_files)}.")


def run_one(plan: Plan, options: Options) -> int:
    (job,) = plan.jobs
    _report_plan(plan)
    with closing(Worker(options)) as worker, interrupts.held():
        with _progress() as progress:
            bar = progress.add_task("Tracking", total=None, visible=False)
            outcome = worker.run(
                job, lambda done, expected: progress.update(bar, completed=done, total=expected, visible=True)
            )
        return _report_one(outcome)


def _report_one(outcome: Outcome) -> int:
    job = outcome.job
    if outcome.interrupted:
        _console.print("Interrupted.")
    if outcome.error is not None:
        _report_failure(outcome)
        return interrupts.exit_status if outcome.interrupted else FAILED
    found = f"{_count(outcome.faces, 'face')} in {_count(outcome.frames, 'frame')}"
    ending = f"Wrote {_listed(job.outputs)}." if job.outputs else "Add --out or --render to save the result."
    _console.print(f"{job.label}: {found}, at {outcome.frames / outcome.seconds:.0f} fps. {ending}")
    return 0


def _slots(jobs: Sequence[Job], options: Options, workers: int | None, ray_address: str | None) -> Sequence[Slot]:
    """Even one worker is a process of its own, so that a file which crashes it does not stop the batch."""
    settings = dataclasses.replace(options.settings, threads=options.settings.threads or 1)
    sharing = dataclasses.replace(options, settings=settings)
    if ray_address is not None and jobs:
        from mmdn_rt.jobs.ray_cluster import ray_slots

        return ray_slots(ray_address, sharing, workers)
    work = sum(1 / IMAGES_PER_WORKER if Path(job.label).suffix.lower() in IMAGE_SUFFIXES else 1 for job in jobs)
    count = min(workers or min(usable_cores(), int(work)), len(jobs))
    return [ProcessSlot(sharing) for _ in range(count)] if count > 1 else [ProcessSlot(options)]


def _write_table(plan: Plan, table: Path, failures: Sequence[Outcome]) -> None:
    """A table that lacks some inputs does not replace an earlier one. Its parts stay, for the next run to finish."""
    missing = {outcome.job.out for outcome in failures if outcome.job.out not in outcome.written}
    parts = {source: part for source, part in plan.results.items() if part not in missing}
    if not parts:
        return
    is_whole = len(parts) == len(plan.results) and not plan.errors
    with writing(table), interrupts.held():
        path = claim_partial(table, table.suffix) if os.path.lexists(table) and not is_whole else table
        join_results(parts, path)
    _console.print(f"Wrote {path}, from {len(parts)} of {_count(len(plan.results) + len(plan.errors), 'input')}.")
    if is_whole and not failures:
        for part in parts.values():
            ledger.remove(part)
        folder_settings.forget(parts_folder(table))


def run_batch(plan: Plan, options: Options, workers: int | None, ray_address: str | None) -> int:
    _report_plan(plan)
    started, frames, failures = time.perf_counter(), list[int](), list[Outcome]()

    def report(outcome: Outcome) -> None:
        if outcome.error is None:
            frames.append(outcome.frames)
        else:
            _report_failure(outcome)
            if not outcome.interrupted:
                failures.append(outcome)
        progress.advance(bar, not outcome.interrupted)

    try:
        slots = _slots(plan.jobs, options, workers, ray_address)
        with _progress() as progress:
            bar = progress.add_task("Tracking", total=len(plan.jobs), visible=bool(plan.jobs))
            run_jobs(plan.jobs, slots, report)
        if plan.table is not None:
            _write_table(plan, plan.table, failures)
        status = FAILED if failures or plan.errors else 0
    except KeyboardInterrupt:
        status = interrupts.exit_status
        _console.print("Interrupted. To go on, run the same command again, without --overwrite.")
    speed = f"{_count(sum(frames), 'frame')} at {sum(frames) / (time.perf_counter() - started):.0f} fps"
    _console.print(
        f"{len(frames)} done ({speed}), {plan.finished} already finished, {len(failures) + len(plan.errors)} failed, "
        f"{len(plan.jobs) - len(frames) - len(failures)} left."
    )
    return status
