"""Running jobs, with one load of the model."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path

from mmdn_rt.api.offline import OfflineTracker
from mmdn_rt.core.cpu import keep_freed_memory
from mmdn_rt.core.errors import InputError, MmdnError
from mmdn_rt.core.images import is_still, read_image
from mmdn_rt.core.interrupts import interrupts
from mmdn_rt.jobs.job import Job, Options, Outcome
from mmdn_rt.jobs.outputs import Outputs
from mmdn_rt.results.records import FrameResult, ResultTable
from mmdn_rt.tracking.engine import Engine
from mmdn_rt.tracking.stream import Stream
from mmdn_rt.video.decoding import Video
from mmdn_rt.video.reading import Frame, frames_of, read_video

# Called with the frames done, and their expected number if that is known.
OnFrame = Callable[[int, int | None], object]


def _explain(error: BaseException, job: Job) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted."
    if isinstance(error, MmdnError):
        message = str(error)
    else:  # the outputs report their own failures, so this one is the input's
        message = f"Cannot track {job.source}: {getattr(error, 'strerror', None) or repr(error)}."
    return message.replace(str(job.source), job.label) if isinstance(job.source, str) else message


class Worker:
    def __init__(self, options: Options) -> None:
        self._engine = Engine(options.settings)
        keep_freed_memory(megabytes=256)
        self._table = ResultTable(self._engine.template, options.mesh)
        if options.mesh and self._engine.backend.card.mesh is None:
            self.close()
            raise InputError(f"--mesh needs a model with a mesh, and {options.settings.model} has none.")

    def close(self) -> None:
        self._engine.close()

    def run(self, job: Job, on_frame: OnFrame = lambda done, expected: None) -> Outcome:
        """Whatever goes wrong with one file, and Ctrl-C too, is an outcome and not an exception."""
        with interrupts.held():
            started, outputs = time.perf_counter(), Outputs(job)
            failure, partial_files = None, []
            try:
                with interrupts.allowed():
                    self._track(job, outputs, on_frame)
                    outputs.hash_source()
                outputs.publish()
            except (Exception, KeyboardInterrupt) as error:
                failure, partial_files = error, outputs.abandon()
            return Outcome(
                job,
                outputs.frames,
                len(outputs.ids),
                time.perf_counter() - started,
                error=_explain(failure, job) if failure else outputs.render_error,
                interrupted=isinstance(failure, KeyboardInterrupt),
                written=outputs.written,
                partial_files=partial_files,
            )

    def _track(self, job: Job, outputs: Outputs, on_frame: OnFrame) -> None:
        if isinstance(job.source, Path) and is_still(job.source):
            image = read_image(job.source)
            outputs.open(self._table, None)
            outputs.write(FrameResult(0, 0.0, 0, self._engine.detect(image)), image)
        elif isinstance(job.source, int):
            self._live(read_video(job.source), outputs, on_frame)
        elif (video := Video(job.source)).is_live:
            self._live(frames_of(video), outputs, on_frame)
        else:
            self._video(video, outputs, on_frame)

    def _video(self, video: Video, outputs: Outputs, on_frame: OnFrame) -> None:
        with video:
            outputs.open(self._table, video)
            with closing(OfflineTracker(self._engine).track(video, keep_pixels=outputs.wants_images)) as results:
                for result, packed in results:
                    outputs.write(result, packed.image() if packed and outputs.wants_images else None)
                    on_frame(outputs.frames, video.expected_frames)

    def _live(self, frames: Generator[Frame], outputs: Outputs, on_frame: OnFrame) -> None:
        with closing(frames):
            outputs.open(self._table, None)
            stream = Stream(self._engine)
            try:
                for frame in frames:
                    faces = self._engine.run(stream.update(frame.image, frame.timestamp))
                    outputs.write(FrameResult(frame.index, frame.timestamp, stream.shot, faces), frame.image)
                    on_frame(outputs.frames, None)
            except KeyboardInterrupt:  # how a recording is meant to end
                if not outputs.frames:
                    raise
