"""Any other of Beam's runners."""

import contextlib
from collections.abc import Sequence
from typing import Any

from steelyard.core.errors import JobError, RunError
from steelyard.pipeline.plan import Plan
from steelyard.pipeline.runners.base import Runner
from steelyard.pipeline.runners.options import BeamOptions, pipeline_options
from steelyard.pipeline.work import Work


def remote_runner(plan: Plan, options: BeamOptions, workers: int | None) -> Runner:
    from apache_beam.runners import create_runner

    try:
        runner = create_runner(options.given_runner)
    except (ValueError, ImportError, AttributeError):
        raise JobError(
            f"Beam has no runner '{options.given_runner}'. The usual ones are DirectRunner, "
            "DataflowRunner, DaskRunner, FlinkRunner, SparkRunner and PortableRunner."
        ) from None
    options.check()
    return Remote(runner, options.flags)


class Remote(Runner):
    def __init__(self, runner: Any, flags: Sequence[str]) -> None:
        self._runner, self._flags = runner, flags
        self._unfinished: Any = None

    def run(self, work: Work) -> None:
        self._unfinished = self._start(work)
        state = self._unfinished.wait_until_finish()
        self._unfinished = None
        if not work.finishing.run.success.exists():
            raise RunError(f"The runner's job ended as {state} before the run was complete.")

    def close(self) -> None:
        # The stop file has reached the workers already, so a runner that cannot cancel is fine.
        with contextlib.suppress(Exception):
            if self._unfinished:
                self._unfinished.cancel()

    def _start(self, work: Work) -> Any:
        import apache_beam as beam

        from steelyard.pipeline.graph import build

        return build(beam.Pipeline(self._runner, pipeline_options(self._flags)), work).run()
