"""The user's own modules, carried as source so that a worker needs no copy of their folder."""

import ast
import builtins
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple, Self

from steelyard.core.settings import digest

_PREFIX = "_steelyard_user_"
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class SourceFile(NamedTuple):
    path: str
    """From the root, with forward slashes."""
    text: str


@dataclass(frozen=True)
class UserModules:
    """A module and all that it imports from its own folder.

    They are imported inside a package named after their content, and `sys.path` is left alone.
    So they hide no installed module, nor one of the same name from another folder or an earlier
    edit.
    """

    root: str
    files: dict[str, SourceFile]

    @classmethod
    def collect(cls, module: str, root: Path) -> Self:
        files: dict[str, SourceFile] = {}
        wanted = [module]
        while wanted:
            name = wanted.pop()
            if not name or name in files:
                continue
            wanted.append(name.rpartition(".")[0])
            if path := source_path(name, root):
                text = decode_source(path.read_bytes())
                files[name] = SourceFile(path.relative_to(root).as_posix(), text)
                wanted += _imports(name, files[name])
        return cls(str(root), files)

    @cached_property
    def content_hash(self) -> str:
        return digest({name: file.text for name, file in self.files.items()})

    def find(self, module: str, name: str = "") -> Any:
        """One of the modules, or what a dotted name stands for inside it."""
        package = _PREFIX + digest([self.root, self.content_hash])
        if package not in sys.modules:
            sys.meta_path.insert(0, _Importer(package, self))
        found = import_module(f"{package}.{module}")
        for step in filter(None, name.split(".")):
            found = getattr(found, step)
        return found


def source_path(module: str, root: Path) -> Path | None:
    """The file of a module under `root`. Steelyard itself is installed, wherever it lies."""
    steps = module.split(".")
    if steps[0] == "steelyard" or not all(steps):
        return None
    stem = root.joinpath(*steps)
    candidates = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
    return next((path for path in candidates if path.is_file()), None)


def root_of(module: ModuleType | None) -> Path | None:
    """The folder that a module of the user's own was imported from; None for any other."""
    # Not getattr, which makes a lazy module load itself.
    attributes = vars(module) if isinstance(module, ModuleType) else {}
    file, name = attributes.get("__file__"), attributes.get("__name__", "__main__")
    if not isinstance(file, str) or name == "__main__" or file.startswith(_STANDARD_LIBRARY):
        return None
    if "site-packages" in file or "dist-packages" in file:
        return None
    path = Path(file)
    depth = name.count(".") + (path.name == "__init__.py")
    root = path.parents[min(depth, len(path.parents) - 1)]
    return root if source_path(name, root) == path else None


def as_typed(text: str) -> str:
    """A message with modules under the names that the user knows."""
    return re.sub(rf"{_PREFIX}[0-9a-f]+\.?", "", text)


def _imports(name: str, file: SourceFile) -> Iterator[str]:
    """Whatever the file's import statements may mean, those inside functions too."""
    package = name if file.path.endswith("/__init__.py") else name.rpartition(".")[0]
    try:
        tree = ast.parse(file.text)
    except SyntaxError:
        return  # Importing it says so, if it is ever imported.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")):
            relative = "." * node.level + (node.module or "")
            base = resolve_name(relative, package) if package else node.module
            yield from (f"{base}.{alias.name}" if base else alias.name for alias in node.names)


class _Importer:
    """Finds the modules of one `UserModules`, and points their import statements at each other."""

    def __init__(self, package: str, modules: UserModules) -> None:
        self._package = package
        self._modules = modules
        self._top_names = {name.partition(".")[0] for name in modules.files}
        self._builtins = vars(builtins) | {"__import__": self._import}

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != self._package:
            return None
        root, files = Path(self._modules.root), self._modules.files
        if file := files.get(name):
            location = str(root / file.path)
            loader = _Loader(fullname, location, file.text, self._builtins)
            return spec_from_file_location(fullname, location, loader=loader)
        if name and not any(other.startswith(f"{name}.") for other in files):
            return None
        folder = ModuleSpec(fullname, None, is_package=True)
        folder.submodule_search_locations = [str(root.joinpath(*name.split(".")))]
        return folder

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self._top_names:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]


class _Loader(SourceFileLoader):
    """Runs the carried text. `__file__` stays true, for code that reads files beside it."""

    def __init__(self, name: str, path: str, text: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._text = text
        self._builtins = own_builtins

    def get_source(self, fullname: str) -> str:
        return self._text

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._text, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)
