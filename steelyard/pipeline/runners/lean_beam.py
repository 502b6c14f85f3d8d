"""Beam without what only a cluster needs, for a local run in a process that is ours alone."""

import bz2
import gc
import importlib
import sys
from collections.abc import Callable, Iterable
from types import ModuleType, SimpleNamespace
from typing import Any

# Beam imports each of these that is installed, for connectors that our graph does not use.
_OPTIONAL = (
    "absl",
    "apache_beam.io.gcp.bigquery",
    "apitools",
    "azure",
    "boto3",
    "bson",
    "google.api_core",
    "google.auth",
    "google.cloud",
    "pandas",
    "pyarrow",
    "pymongo",
)
# It takes functions from these too, which our graph never calls.
_DEFERRED = ("apache_beam.internal.http_client", "beartype.door", "beartype.roar")
_SAMPLING_MILLISECONDS = 20


def import_lean_beam() -> None:
    """Import Beam without its connectors' libraries.

    Beam lacks its connectors from then on. The libraries themselves can still be imported.
    """
    if "apache_beam" in sys.modules:
        return
    gc.disable()
    try:
        import_without("apache_beam.runners.portability.fn_api_runner", _OPTIONAL, _DEFERRED)
    finally:
        # What is frozen is never scanned again, and never copied into a forked worker.
        gc.freeze()
        gc.enable()
    _spare_waits()


def _spare_waits() -> None:
    from apache_beam.internal import cloudpickle_pickler
    from apache_beam.runners.worker.statesampler import StateSampler

    # Each stage ends only when its sampler next wakes, which by default takes up to 0.2 s.
    StateSampler.__init__.__defaults__ = (_SAMPLING_MILLISECONDS,)
    # Each step is packed several times over, to keep within limits that hold only on a cluster.
    cloudpickle_pickler.bz2 = SimpleNamespace(
        compress=lambda data, **_: data,
        decompress=lambda data: bz2.decompress(data) if data.startswith(b"BZh") else data,
    )


def import_without(module: str, optional: Iterable[str], deferred: Iterable[str] = ()) -> None:
    """Import a module as if the `optional` ones were not installed, and before the `deferred`."""
    given = dict.fromkeys(optional) | {name: _Deferred(name) for name in deferred}
    hidden = {name: own for name, own in given.items() if name not in sys.modules}
    sys.modules.update(hidden)  # type: ignore[arg-type]
    try:
        importlib.import_module(module)
    finally:
        for name in hidden:
            del sys.modules[name]


class _Deferred(ModuleType):
    """Stands for a module, whose functions import it when they are called."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *a, **k: getattr(importlib.import_module(self.__name__), name)(*a, **k)
