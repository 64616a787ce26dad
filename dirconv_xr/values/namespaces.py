"""Which modules are the user's own, and which variables a function reads."""

import contextlib
import dis
import functools
import importlib
import importlib.util
import itertools
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_PACKAGE = __name__.partition(".")[0]


def is_built_in(code: Any) -> bool:
    """Tell whether a class or function belongs to this package."""
    return str(getattr(code, "__module__", "")).partition(".")[0] == _PACKAGE


@functools.lru_cache(maxsize=1024)
def _is_installed(location: str) -> bool:
    path = Path(location)
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    standard = path.is_relative_to(sysconfig.get_path("stdlib"))
    return in_packages or standard or location in ("built-in", "frozen")


def _is_library_spec(spec: Any) -> bool:
    locations = [spec.origin] if spec.origin else list(spec.submodule_search_locations or ())
    return bool(locations) and _is_installed(locations[0])


def is_library(module: str) -> bool:
    """Tell whether a module is part of Python, of this package, or of an installed library.

    Notebooks, scripts, the modules beside them and editable installs are the user's own.
    """
    top = module.partition(".")[0]
    if top in (_PACKAGE, "__main__"):
        return top == _PACKAGE
    spec = getattr(sys.modules.get(top), "__spec__", None)
    return _is_library_spec(spec) if spec else top in sys.stdlib_module_names


def is_importable(module: str) -> bool:
    """Tell whether a worker imports a module itself, rather than being sent its code."""
    return module != "__main__" and module in sys.modules


def version(module: str) -> str:
    """Return the version of the library that a module is in; empty for this package."""
    top = module.partition(".")[0]
    scope = getattr(sys.modules.get(top), "__dict__", {})
    return "" if top == _PACKAGE else str(scope.get("__version__", ""))


def import_name(item: Any) -> tuple[str, str] | None:
    """Return the module and the name by which a function or class can be imported, if it can."""
    module = getattr(item, "__module__", None)
    for name in (getattr(item, "__qualname__", None), getattr(item, "__name__", None)):
        if isinstance(module, str) and isinstance(name, str):
            found = sys.modules.get(module)
            for part in name.split("."):
                found = getattr(found, part, None)
            if found is item:
                return module, name
    return None


@functools.lru_cache(maxsize=256)
def _names_by_id(module: str, size: int) -> dict[int, str]:
    """Index a module's variables. The ``size`` makes a module that has grown be read again."""
    # The interactive prompt keeps its last result in builtins._.
    return {id(v): name for name, v in dict(vars(sys.modules[module])).items() if name != "_"}


def global_name(module: str, item: Any) -> str | None:
    """Return the variable in which a module holds this very object, if it does."""
    scope = getattr(sys.modules.get(module), "__dict__", None)
    name = scope and _names_by_id(module, len(scope)).get(id(item))
    return name if scope and name and scope.get(name) is item else None


def closure(function: types.FunctionType) -> dict[str, Any]:
    """Return the variables that a function takes from enclosing ones, as far as they are set."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            found[name] = cell.cell_contents
    return found


def instructions(code: types.CodeType) -> list[dis.Instruction]:
    """List the bytecode of a function, followed by that of the functions within it."""
    own = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    inner = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return own + [step for constant in inner for step in instructions(constant)]


@functools.lru_cache(maxsize=4096)
def global_reads(code: types.CodeType) -> tuple[tuple[str, ...], ...]:
    """List the globals that code reads, with their attributes: ``a.b.c`` gives ("a", "b", "c")."""
    steps, reads = instructions(code), []
    for index, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            chain = itertools.takewhile(
                lambda later: later.opname in ("LOAD_ATTR", "LOAD_METHOD"), steps[index + 1 :]
            )
            reads.append((step.argval, *(later.argval for later in chain)))
    return tuple(dict.fromkeys(reads))


@functools.lru_cache(maxsize=4096)
def _import_statements(code: types.CodeType) -> list[tuple[str, tuple[str, ...]]]:
    """List the module of each import statement in code, with the names that it takes."""
    steps = instructions(code)
    # The two instructions before it load the number of leading dots, and the names.
    return [
        ("." * steps[index - 2].argval + step.argval, steps[index - 1].argval or ())
        for index, step in enumerate(steps)
        if step.opname == "IMPORT_NAME"
    ]


@functools.lru_cache(maxsize=4096)
def imports_by_name(code: types.CodeType) -> bool:
    """Tell whether code imports a module whose name is known only when it runs."""
    names = (step.argval for step in instructions(code) if step.opcode in dis.hasname)
    return not {"import_module", "__import__"}.isdisjoint(names)


def own_imports(function: types.FunctionType) -> Iterator[tuple[types.ModuleType, list[str]]]:
    """Import the user's modules that a function imports in its body; yield each with a name."""
    for written, names in _import_statements(function.__code__):
        with contextlib.suppress(ImportError):  # The function may catch that too.
            name = importlib.util.resolve_name(written, function.__globals__.get("__package__"))
            top = name.partition(".")[0]
            spec = None if top in sys.modules else importlib.util.find_spec(top)
            if not (_is_library_spec(spec) if spec else is_library(top)):
                module = importlib.__import__(name, fromlist=names)
                yield from ((module, [one]) for one in names) if names else [(module, [])]
