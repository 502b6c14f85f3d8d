"""Importing Beam in a third of the time, for a local run in a process that is ours alone."""

import gc
import importlib
import sys
from collections.abc import Iterable

# Beam imports each of these that is installed, for connectors that our graph does not use.
_OPTIONAL = (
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


def import_lean_beam() -> None:
    """Import Beam without its connectors' libraries.

    Beam lacks its connectors from then on. The libraries themselves can still be imported.
    """
    if "apache_beam" in sys.modules:
        return
    gc.disable()
    try:
        import_without("apache_beam.runners.portability.fn_api_runner", _OPTIONAL)
    finally:
        # What is frozen is never scanned again, and never copied into a forked worker.
        gc.freeze()
        gc.enable()


def import_without(module: str, optional: Iterable[str]) -> None:
    """Import a module as if some of the libraries that it can do without were not installed."""
    hidden = [name for name in optional if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module(module)
    finally:
        for name in hidden:
            del sys.modules[name]
