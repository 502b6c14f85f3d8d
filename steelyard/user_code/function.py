"""A function of the user's, for a metric or for generating, in a form that any worker can call."""

import functools
import importlib
import inspect
import operator
import os
import pickle
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from steelyard.core.errors import JobError, RunError, alternatives
from steelyard.core.settings import digest
from steelyard.user_code.modules import UserModules, as_typed, root_of, source_path

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

LONGEST_ERROR_SHOWN = 500

Function = Callable[..., Any]

_opening = threading.RLock()


class UserFunction:
    """Its parameters name the fields that it is given."""

    def __init__(
        self, name: str, function: Function, restore: Callable[[], Function], code_hash: str
    ) -> None:
        self.name = name
        self.content_hash = code_hash[:16]
        self._function: Function | None = function
        self._restore = restore

        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            raise JobError(
                f"Python cannot tell the parameters of '{name}'. "
                "Call it from a function whose parameters name the fields."
            ) from None
        # What a partial has fixed is a setting, which no column may replace.
        self._fixed = set(function.keywords) if isinstance(function, functools.partial) else set()
        named = [
            p
            for p in parameters
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name not in self._fixed
        ]
        self.required = tuple(p.name for p in named if p.default is p.empty)
        self.optional = tuple(p.name for p in named if p.default is not p.empty)
        self.takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self._positional = tuple(p.name for p in named if p.kind is p.POSITIONAL_ONLY)

    @classmethod
    def load(cls, given: str | Function, folder: str = ".") -> Self:
        """From `module:name` or the function itself, on the machine that launches the job."""
        if isinstance(given, str):
            return cls(*_by_name(given, folder))
        _check_callable(given, "function")
        return cls(*_packed(_name_of(given), given))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_function": None}

    def __repr__(self) -> str:
        return f"UserFunction({self.name}, {self.content_hash})"

    def open(self) -> Function:
        """Import it on this worker, once. A failure here is the run's, not a row's."""
        if self._function is None:
            with _opening:
                try:
                    self._function = self._function or self._restore()
                except (Exception, SystemExit) as error:
                    raise RunError(
                        f"A worker cannot load the function '{self.name}': {explain(error)}. "
                        "Workers need the packages and the data files that it uses."
                    ) from error
        return self._function

    def __call__(self, /, **fields: Any) -> Any:
        """Its result, awaited if need be. Fields that it does not take are left out."""
        function = self.open()
        names = fields.keys() - self._fixed if self.takes_all else self.required + self.optional
        taken = {name: value for name, value in fields.items() if name in names}
        positional = []
        for name in self._positional:
            if name not in taken:
                break
            positional.append(taken.pop(name))
        result = function(*positional, **taken)
        return _wait_for(result) if inspect.isawaitable(result) else result


def explain(error: BaseException) -> str:
    """An exception from the user's code in one line, with the line of theirs that it came from."""
    said = traceback.format_exception_only(error)
    text = next((line for line in said if not line.startswith(" ")), type(error).__name__)
    text = " ".join(as_typed(text).split())[:LONGEST_ERROR_SHOWN]
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if _is_users_code(frame.f_code.co_filename)
    ]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno))
    if places:
        text += f" ({os.path.basename(places[-1][0])}, line {places[-1][1]})"
    return text.encode(errors="backslashreplace").decode()


def _is_users_code(file: str) -> bool:
    libraries = ("<frozen", os.path.dirname(inspect.__file__), f"{Path(__file__).parents[1]}/")
    return not file.startswith(libraries) and "-packages" not in file


Loaded = tuple[str, Function, Callable[[], Function], str]


def _by_name(given: str, folder: str) -> Loaded:
    module_name, _, name = (part.strip() for part in given.rpartition(":"))
    if not (module_name and name):
        raise JobError(f"function '{given}' must be module:name, such as my_metrics:is_short.")
    root = Path(folder).absolute()
    if module_name.endswith(".py"):
        file = root / module_name
        root, module_name = file.parent, file.stem
    if source_path(module_name, root):
        with _importing(module_name):
            modules = UserModules.collect(module_name, root)
            module = modules.find(module_name)
        restore = functools.partial(modules.find, module_name, name)
        return name, _member(module, name), restore, digest([modules.content_hash, name])
    module = _installed(module_name, root)
    function = _member(module, name)
    if own_root := root_of(module):
        return _by_name(f"{module_name}:{name}", str(own_root))
    file_name = getattr(module, "__file__", None)
    if module_name == "__main__" or file_name is None:
        return _packed(name, function)
    code = Path(file_name).read_text(encoding="latin-1") if os.path.isfile(file_name) else ""
    return name, function, functools.partial(_import, module_name, name), digest([code, name])


def _installed(module_name: str, root: Path) -> ModuleType:
    with _importing(module_name):
        try:
            return importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            if not f"{module_name}.".startswith(f"{error.name}."):
                raise
    package = module_name.split(".")[:-1]
    beside = sorted(".".join([*package, p.stem]) for p in root.joinpath(*package).glob("*.py"))
    raise JobError(
        f"There is no module '{module_name}' in {root}, and none is installed. "
        + alternatives(module_name, beside, "modules there")
    )


def _import(module_name: str, name: str) -> Any:
    return operator.attrgetter(name)(importlib.import_module(module_name))


@contextmanager
def _importing(module_name: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise JobError(f"Importing '{module_name}' failed: {explain(error)}.") from error


def _member(module: ModuleType, name: str) -> Function:
    try:
        found: Function = operator.attrgetter(name)(module)
    except AttributeError:
        functions = [
            key
            for key, value in vars(module).items()
            if callable(value) and not inspect.isclass(value) and not key.startswith("_")
        ]
        raise JobError(
            f"The module '{as_typed(module.__name__)}' has no '{name}'. "
            + alternatives(name, functions, "functions")
        ) from None
    _check_callable(found, f"'{name}'")
    return found


def _check_callable(given: Any, what: str) -> None:
    if inspect.isclass(given):
        raise JobError(
            f"{what} is the class {given.__name__}. Give an object of it, or a function."
        )
    if not callable(given):
        raise JobError(f"{what} is of type {type(given).__name__}, which cannot be called.")


def _name_of(function: Function) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def _packed(name: str, function: Function) -> Loaded:
    from steelyard.user_code.objects import pack

    try:
        pickled, code_hash = pack(function)
    except (Exception, SystemExit) as error:
        raise JobError(
            f"The function '{name}' cannot be sent to a worker: {explain(error)}. "
            "Open clients, files and locks inside it, or put it in a module and give module:name."
        ) from error
    return name, function, functools.partial(pickle.loads, pickled), code_hash


def _wait_for(result: Awaitable[Any]) -> Any:
    import asyncio

    async def outcome() -> Any:
        return await result

    with _opening:
        loop = _event_loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(outcome(), loop).result()


@functools.cache
def _event_loop(process: int) -> "AbstractEventLoop":
    """One for each process, since an async client only works on the loop that first used it."""
    import asyncio

    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            # These end a loop as well as the task that raised them, and other calls need it.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=serve, name="steelyard-user-functions", daemon=True).start()
    return loop
