"""Beam's portable job service, which is the way to Flink and Spark."""

from collections.abc import Sequence
from typing import Any

from apache_beam.options.pipeline_options import (
    FlinkRunnerOptions,
    PortableOptions,
    SparkRunnerOptions,
)
from apache_beam.runners import create_runner
from apache_beam.runners.portability.portable_runner import PortableRunner

from steelyard.core.errors import JobError
from steelyard.pipeline.plan import Plan
from steelyard.pipeline.runners import needs
from steelyard.pipeline.runners.remote import Remote


def other_runner(name: str, plan: Plan, flags: Sequence[str], workers: int | None) -> Remote:
    try:
        runner = create_runner(name)
    except (ValueError, ImportError, AttributeError):
        raise JobError(
            f"Beam has no runner '{name}'. The usual ones are DirectRunner, "
            "DataflowRunner, DaskRunner, FlinkRunner, SparkRunner and PortableRunner."
        ) from None
    is_portable = isinstance(runner, PortableRunner)
    remote = Portable(runner, plan, flags) if is_portable else Remote(runner, flags)
    if workers:
        remote.warnings = [
            *remote.warnings,
            f"--workers is not used: {name} has options of its own.",
        ]
    return remote


class Portable(Remote):
    def __init__(self, runner: Any, plan: Plan, flags: Sequence[str]) -> None:
        super().__init__(runner, flags)
        options = self._options(None).view_as(PortableOptions)
        if type(runner) is PortableRunner and not options.job_endpoint:
            raise JobError("PortableRunner needs --job_endpoint=HOST:PORT, its job service.")
        self._pipeline(options)
        # Spark retries a task. Flink and others do only if they are set up for it.
        self.retries_bundles = type(runner).__name__ == "SparkRunner"
        kind = options.environment_type or "DOCKER"
        # These start their workers inside this process.
        if kind == "LOOPBACK" or _runs_here(runner, options):
            return
        config = options.environment_config
        image = config or options.lookup_environment_option("docker_container_image")
        has_own_image = kind == "DOCKER" and bool(image)
        self._ship(needs.extras(plan.checked), has_own_image)
        service = options.job_endpoint or ""
        if kind == "DOCKER" or not (service == "embed" or needs.is_this_machine(service)):
            checkpoints = needs.local_checkpoints(plan.checked) if not has_own_image else {}
            paths = needs.data_paths(plan.checked) | checkpoints
            needs.refuse_local_paths(paths, f"the workers of {type(runner).__name__}")
            self.warnings = needs.warnings_on_keys(plan.checked)


def _runs_here(runner: Any, options: Any) -> bool:
    """Given no cluster and no environment, Beam's runners choose LOOPBACK themselves."""
    if options.environment_type:
        return False
    by_runner = {
        "PrismRunner": True,
        "FlinkRunner": options.view_as(FlinkRunnerOptions).flink_master in ("[auto]", "[local]"),
        "SparkRunner": options.view_as(SparkRunnerOptions).spark_master_url.startswith("local"),
    }
    return bool(by_runner.get(type(runner).__name__))
