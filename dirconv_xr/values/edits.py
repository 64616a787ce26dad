"""Refuse to run users' code that is no longer what lazy runs were described with.

Runs are labelled and keyed when they are described, but computed later, perhaps in another process.
A variable may have been edited in between, or may have another value in a worker's own import.
"""

import contextlib
import threading
import types
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from . import namespaces
from .errors import BadValueError
from .user_code import Hasher, fingerprint, name_of

Hashes = dict[tuple[str, str], set[bytes]]  # By module and name.

_PIECES_SAMPLED = 4
_DEFINITIONS = (type, types.FunctionType)

_lock = threading.Lock()
_running: list[Hashes] = []  # How the variables stood when each computation under way began.
# What users' code changes itself, such as a log or a cache, is not taken for an edit.
_changed_by_runs: set[tuple[str, str]] = set()


class _ByVariable(Hasher):
    """Hashes each variable on its own. Large arrays are sampled, since every block does this."""

    def __init__(self, code: list[Any]) -> None:
        super().__init__()
        self.hashes: Hashes = defaultdict(set)
        for item in code:
            self.variable("", name_of(item), item)

    def hash(self, item: Any) -> bytes:
        result = super().hash(item)
        if isinstance(item, _DEFINITIONS):
            name = namespaces.import_name(item)
            if name and not namespaces.is_library(name[0]) and id(item) not in self._depths:
                self.hashes[name[0], f"{name[1]}()"].add(result)
        return result

    def variable(self, module: str, name: str, value: Any) -> bytes:
        self.hashes[module, name].add(super().variable(module, name, value))
        return b""

    def library(self, module: str, name: str) -> Any:
        return f"{module} {name}"

    def rows(self, array: Any, count: int) -> range:
        pieces = super().rows(array, count)
        return pieces[:: max(len(pieces) // _PIECES_SAMPLED, 1)]


def _differing(before: Hashes, after: Hashes) -> set[tuple[str, str]]:
    if before == after:
        return set()
    return {name for name in before.keys() & after.keys() if before[name] != after[name]}


class EditCheck:
    """Hashes the variables that users' code reads, so as to notice if one is edited later."""

    def __init__(self, code: Iterable[Any]) -> None:
        self._code = list({id(item): item for item in code}.values())
        self._expected, self._sent, self._refusal = self._hashes(), False, ""

    def _hashes(self) -> Hashes:
        return dict(_ByVariable(self._code).hashes)

    def require_storable(self) -> None:
        """Refuse a store to code that has no complete fingerprint."""
        for item in self._code:
            fingerprint(item)

    def _check(self, now: Hashes) -> str:
        """Say what was edited; empty if nothing was."""
        with _lock:
            for before in _running:
                _changed_by_runs.update(_differing(before, now))
            edited = _differing(self._expected, now) - _changed_by_runs
        if self._refusal or not edited:
            return self._refusal
        module, name = max(edited)
        name = name.removesuffix("()").rpartition(".")[2]
        if self._sent:
            return (
                f"{module}.{name} is not the same on a worker as where the runs were described; "
                "restart the workers after editing a module, and pass what you set at run time "
                "as a parameter"
            )
        return (
            f"{name} has changed since these lazy runs were described; describe them again, "
            "compute them before the change, or make what changes a parameter"
        )

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """Wrap the running of the code, and refuse it if a variable was edited."""
        before = self._hashes()
        if refusal := self._check(before):
            raise BadValueError(refusal)
        with _lock:
            _running.append(before)
        try:
            yield
        finally:
            changed = _differing(before, self._hashes())
            with _lock:
                _changed_by_runs.update(changed)
                _running.remove(before)

    def __getstate__(self) -> dict[str, Any]:
        # Notebooks' code and closures travel with the task, so they are checked as they leave. A
        # worker has its own copy only of modules that it imports.
        imported = {
            (module, name): hashes
            for (module, name), hashes in self._expected.items()
            if namespaces.is_importable(module)
            and "<locals>" not in name
            and (module, name) not in _changed_by_runs
        }
        refusal = self._check(self._hashes())
        return vars(self) | {"_expected": imported, "_sent": True, "_refusal": refusal}
