"""A task's runs in Vertex AI Experiments, under the keys that the SDK's own runs have."""

import math
from collections.abc import Mapping
from typing import Any

from steelyard.compat.door.rows import warn
from steelyard.core.errors import import_extra


def log_run(
    experiment: str, run_name: str, parameters: Mapping[str, str], metrics: Mapping[str, float]
) -> bool:
    """Whether it was logged. The scores are paid for by now, so no fault here may lose them."""
    try:
        aiplatform = import_extra("google.cloud.aiplatform", "gcp")
        parent = aiplatform.Experiment.get_or_create(experiment)
        run = aiplatform.ExperimentRun.create(run_name, experiment=parent)
        if parameters:
            run.log_params(dict(parameters))
        run.log_metrics({k: "NaN" if math.isnan(v) else v for k, v in metrics.items()})
        run.end_run()
    except Exception as error:
        warn(f"The run was not logged to the experiment '{experiment}': {error}")
        return False
    return True


def runs_of(experiment: str) -> Any:
    return import_extra("google.cloud.aiplatform", "gcp").Experiment(experiment).get_data_frame()
