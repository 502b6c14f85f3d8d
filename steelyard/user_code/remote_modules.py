"""The user's modules beside a job file that lies in a bucket."""

import atexit
import shutil
import tempfile

from steelyard.storage.location import Location


def modules_folder(folder: str) -> str:
    """A local folder with the same modules and packages, from which Python can import them."""
    source = Location.parse(folder)
    if source.is_local:
        return folder
    copy = tempfile.mkdtemp(prefix="steelyard-modules-")
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    _copy_modules(source, Location.parse(copy))
    return copy


def _copy_modules(source: Location, target: Location) -> None:
    for entry in source.children():
        found, name = entry.location, entry.location.name
        if not entry.is_folder and name.endswith(".py"):
            (target / name).write(found.read())
        elif entry.is_folder and name.isidentifier() and (found / "__init__.py").exists():
            _copy_modules(found, target / name)
