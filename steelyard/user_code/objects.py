"""A live callable, made ready for the trip to a worker: its pickle, and a hash of what it does."""

import copyreg
import dis
import functools
import hashlib
import io
import pickle
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from steelyard.user_code.modules import UserModules, root_of, source_path

_CACHED_FUNCTION = type(functools.cache(len))
_PLAIN = (type(None), bool, int, float, complex, str)

_registering = threading.Lock()
_original_classes: weakref.WeakSet[type] = weakref.WeakSet()


def pack(function: Callable[..., Any]) -> tuple[bytes, str]:
    """The pickle and the hash.

    The user's own code goes by value, with its globals as they are now. Where that cannot work,
    as with a client made at the top of a module, their modules go as source instead.
    """
    try:
        return _by_value(function), _Fingerprint(lambda _: None).of(function)
    except Exception:
        pickler = _SourcePickler()
        return pickler.checked(function), _Fingerprint(pickler.source_hash).of(function)


def _by_value(function: Callable[..., Any]) -> bytes:
    # cloudpickle keeps this choice for the whole process, so it is put back as it was.
    with _registering:
        already = cloudpickle.list_registry_pickle_by_value()
        own = {
            module
            for name, module in sys.modules.copy().items()
            if root_of(module) and name == module.__name__ and name not in already
        }
        try:
            for module in own:
                cloudpickle.register_pickle_by_value(module)
            return _ValuePickler().checked(function)
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)

    def checked(self, value: Any) -> bytes:
        self.dump(value)
        pickle.loads(self._file.getvalue())
        return self._file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _CACHED_FUNCTION) and not _is_installed(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) == 6:
            _original_classes.add(value)
            make, arguments, state, _, _, fill = reduced
            return make, arguments, (fill, state), None, None, _fill_class
        return reduced


class _ValuePickler(_Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and (root := root_of(_home(value))):
            for name in _operands(value.__code__, "IMPORT_NAME"):
                if value.__globals__.get("__package__") or source_path(name, root):
                    raise pickle.PicklingError("It may import the user's modules as it runs.")
        return super().reducer_override(value)


class _SourcePickler(_Pickler):
    def __init__(self) -> None:
        super().__init__()
        self._collect = functools.cache(UserModules.collect)

    def reducer_override(self, value: Any) -> Any:
        place = self._place(value)
        return (UserModules.find, place) if place else super().reducer_override(value)

    def source_hash(self, value: Any) -> str | None:
        place = self._place(value)
        return place and f"{place[0].content_hash}:{place[1]}:{place[2]}"

    def _place(self, value: Any) -> tuple[UserModules, str, str] | None:
        if not isinstance(value, ModuleType | FunctionType | type | _CACHED_FUNCTION):
            return None
        module = _home(value)
        if module and (root := root_of(module)) and _has_a_name(value):
            name = "" if value is module else value.__qualname__
            return self._collect(module.__name__, root), module.__name__, name
        return None


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _fill_class(cls: type, filling: tuple[Callable[[type, Any], None], Any]) -> None:
    """Where it was pickled, a class unpickles as itself, and must keep its own methods."""
    if cls not in _original_classes:
        fill, state = filling
        fill(cls, state)


def _home(value: Any) -> ModuleType | None:
    return value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)


def _has_a_name(value: Any) -> bool:
    """Whether importing its module gives it again."""
    steps = [] if isinstance(value, ModuleType) else value.__qualname__.split(".")
    return functools.reduce(lambda at, step: getattr(at, step, None), steps, _home(value)) is value


def _is_installed(value: Any) -> bool:
    module = _home(value)
    if module is None or module.__name__ == "__main__" or root_of(module):
        return False
    return module.__name__ == "builtins" or _has_a_name(value)


def _operands(code: CodeType, *operations: str) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _operands(constant, *operations)


class _Fingerprint:
    """A hash of code and the values that it uses.

    A pickle would not do: it holds paths, line numbers, random ids and the order of sets.
    """

    def __init__(self, known: Callable[[Any], str | None]) -> None:
        self._known = known
        # Each value is kept, so that no other can take its id.
        self._seen: dict[int, tuple[Any, str]] = {}

    def of(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return ascii(value)
        if type(value) in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, f"cycle:{getattr(type(value), '__name__', '')}"
            parts = self._known(value) or ",".join(self._parts(value))
            text = f"{type(value).__name__}({parts})"
            self._seen[id(value)] = value, hashlib.sha256(text.encode()).hexdigest()[:32]
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> list[str]:
        if type(value) in (set, frozenset):
            return sorted(map(self.of, value))
        if type(value) in (dict, MappingProxyType):
            return sorted(f"{self.of(key)}:{self.of(item)}" for key, item in value.items())
        return [self.of(part) for part in _contents(value)]


def _contents(value: Any) -> Any:
    if type(value) in (list, tuple):
        return value
    if isinstance(value, ModuleType):
        return [value.__name__, None if _is_installed(value) else _members(value)]
    if isinstance(value, FunctionType | type | _CACHED_FUNCTION) and _is_installed(value):
        return [value.__module__, value.__qualname__]
    if isinstance(value, type):
        return [value.__name__, value.__bases__, _members(value)]
    if isinstance(value, FunctionType):
        used = _operands(value.__code__, "LOAD_GLOBAL", "LOAD_NAME")
        scope = {name: value.__globals__[name] for name in used if name in value.__globals__}
        cells = [cell.cell_contents for cell in value.__closure__ or () if _is_filled(cell)]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), scope, cells]
    if isinstance(value, CodeType):
        names = (value.co_names, value.co_varnames, value.co_freevars)
        return [value.co_code, value.co_exceptiontable, value.co_consts, names]
    if isinstance(value, _CACHED_FUNCTION | staticmethod | classmethod):
        return [value.__wrapped__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    return _reduced(value)


def _members(owner: Any) -> dict[str, Any]:
    """What was written in a class or module, without what Python and libraries note there."""
    return {
        name: member
        for name, member in vars(owner).items()
        if not name.startswith("__") or isinstance(member, FunctionType)
    }


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


def _reduced(value: Any) -> list[Any]:
    """What pickle would make an object from."""
    reduce = copyreg.dispatch_table.get(type(value))
    try:
        reduced: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    except (TypeError, pickle.PicklingError):
        return [type(value)]  # Such as a stream or a slot, which cloudpickle makes anew.
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]
