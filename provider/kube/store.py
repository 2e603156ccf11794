"""The in-memory copy of the objects, of the error in reading each kind, and of the cloud's answers.

Readers go through a `View`, which notes the keys that they touch. The store notes the keys that change. Work
whose keys have not changed need not be done again, and a key that was touched but is absent is what to fetch.
"""

import threading
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from typing import Any, TypeVar

from provider.kube.objects import Broken, Kind, Record
from provider.model.facts import Fact, Query

T = TypeVar("T")
Name = tuple[str, str]
ALL_NAMESPACES = ""


def _order(version: str) -> int:
    return int(version) if version.isdecimal() else 0


class Store:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        """Held by writers, and by readers for as long as they use a View."""
        self.changed = threading.Event()
        self._records: dict[Kind[Any], dict[Name, Record[Any]]] = defaultdict(dict)
        self._indexes: dict[tuple[Kind[Any], Hashable], dict[Name, Any]] = {}
        self._problems: dict[tuple[Kind[Any], str], str] = {}
        self._facts: dict[Query[Any], Fact[Any]] = {}
        self.default_fact: Fact[Any] | None = None
        """The answer to every query that has no fact, where it is known that no cloud will be asked."""
        self._changes: set[Hashable] = set()
        self._watched_to: dict[tuple[Kind[Any], str], int] = {}
        self._ahead: dict[Kind[Any], set[Name]] = defaultdict(set)
        """The objects that a direct request has returned since the latest list of their kind began."""

    def begin_list(self, kind: Kind[Any], scope: str) -> None:
        with self.lock:
            self._ahead[kind] = {name for name in self._ahead[kind] if scope not in (ALL_NAMESPACES, name[0])}

    def replace(self, kind: Kind[T], scope: str, records: Iterable[Record[T]], version: str = "") -> None:
        """Stores a list. It replaces even newer versions, since versions go back when etcd is restored from a backup.

        The exception is an object that a direct request returned while the list was being read.
        """
        listed = {(record.namespace, record.name): record for record in records}
        with self.lock:
            stored = self._records[kind]
            for name in [*listed, *(name for name in stored if name not in listed)]:
                overtook = name in self._ahead[kind] and _order(stored[name].version) > _order(version)
                if scope in (ALL_NAMESPACES, name[0]) and not overtook:
                    self._set(kind, name, listed.get(name))
            self._watched_to[kind, scope] = _order(version)
            self.set_problem(kind, scope, "")

    def apply_event(self, kind: Kind[T], scope: str, record: Record[T], *, deleted: bool) -> None:
        name = (record.namespace, record.name)
        with self.lock:
            # A deletion that had to be confirmed arrives after later events.
            self._watched_to[kind, scope] = max(self._watched_to.get((kind, scope), 0), _order(record.version))
            if not self._has_newer(kind, name, record):
                self._set(kind, name, None if deleted else record)

    def apply_reply(self, kind: Kind[T], record: Record[T]) -> None:
        """Stores the reply to a direct request, unless the watch is past it and may have seen it deleted."""
        name = (record.namespace, record.name)
        with self.lock:
            watched_to = max(self._watched_to.get((kind, scope), 0) for scope in (ALL_NAMESPACES, name[0]))
            if _order(record.version) > watched_to and not self._has_newer(kind, name, record):
                self._set(kind, name, record)
                self._ahead[kind].add(name)

    def forget(self, kind: Kind[Any], scope: str) -> None:
        """Drops a kind's objects and its state, as if it had never been listed."""
        with self.lock:
            self.begin_list(kind, scope)
            self.replace(kind, scope, ())
            del self._problems[kind, scope], self._watched_to[kind, scope]
            self._note(kind)

    def set_problem(self, kind: Kind[Any], scope: str, problem: str) -> None:
        with self.lock:
            if self._problems.get((kind, scope)) != problem:
                self._problems[kind, scope] = problem
                self._note(kind)

    def set_fact(self, query: Query[T], fact: Fact[T] | None) -> None:
        with self.lock:
            if self._facts.get(query, self.default_fact) != fact:
                self._note(query)
            if fact is None:
                self._facts.pop(query, None)
            else:
                self._facts[query] = fact

    def take_changes(self) -> set[Hashable]:
        with self.lock:
            changes, self._changes = self._changes, set()
            return changes

    def _has_newer(self, kind: Kind[T], name: Name, record: Record[T]) -> bool:
        stored = self._records[kind].get(name)
        return stored is not None and _order(stored.version) > _order(record.version)

    def _set(self, kind: Kind[T], name: Name, new: Record[T] | None) -> None:
        records = self._records[kind]
        old = records.get(name)
        if old and new and old.value == new.value:
            records[name] = old._replace(version=new.version)
            return
        self._note((kind, *name))
        if old:
            del records[name]
            for key in kind.index_keys(old.value):
                self._note((kind, key))
                del self._indexes[kind, key][name]
                if not self._indexes[kind, key]:
                    del self._indexes[kind, key]
        if new:
            records[name] = new
            for key in kind.index_keys(new.value):
                self._note((kind, key))
                self._indexes.setdefault((kind, key), {})[name] = new.value
        else:
            self._ahead[kind].discard(name)

    def _note(self, key: Hashable) -> None:
        if not self.changed.is_set():
            self.changed.set()
        self._changes.add(key)


class View:
    """Reads the store for one piece of work. The caller holds the store's lock."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.touched: set[Hashable] = set()
        self.kinds: set[Kind[Any]] = set()
        self.queries: set[Query[Any]] = set()
        self.waiting = False
        """The template depends on a list or a look-up that has not been tried yet."""

    def record(self, kind: Kind[T], namespace: str, name: str) -> Record[T] | None:
        self.touched.add((kind, namespace, name))
        return self._store._records[kind].get((namespace, name))

    def get(self, kind: Kind[T], namespace: str, name: str) -> T | Broken | None:
        record = self.record(kind, namespace, name)
        return record.value if record else None

    def find(self, kind: Kind[T], key: Hashable) -> Collection[T | Broken]:
        """The objects whose kind indexes them under this key."""
        self.touched.add((kind, key))
        return self._store._indexes.get((kind, key), {}).values()

    def problem(self, kind: Kind[Any], namespace: str) -> str | None:
        """Why the kind cannot be read: "" if it is current, None if not tried yet. Asking gets the kind watched."""
        self.kinds.add(kind)
        self.touched.add(kind)
        problems = self._store._problems
        return problems.get((kind, namespace), problems.get((kind, ALL_NAMESPACES)))

    def fact(self, query: Query[T]) -> Fact[T]:
        self.queries.add(query)
        self.touched.add(query)
        fact = self._store._facts.get(query, self._store.default_fact)
        if fact is None:
            self.waiting |= query.shapes_template
            return Fact(problem="the look-up is under way")
        return fact
