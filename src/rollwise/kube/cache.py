"""An informer's objects, and the rules that keep them from going back in time.

Two sources feed the cache. Lists and watch events come in order, up to `version`. The responses to our own requests may
run ahead of them. Say that the watch is at version 10 and our patch returns version 13 of an object: the events for
versions 11 to 13 of that object are then dropped.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Generic, TypeVar

from rollwise.kube.resources import Key, Metadata, Object, key_of

T = TypeVar("T", bound=Object)

Change = tuple[T | None, T | None]
"""An object before and after. None means that it did not exist."""
Indexes = Mapping[str, Callable[[T], Iterable[Hashable]]]
"""For each index by name, the function that gives the values under which an object is found."""


def is_newer(version: str, than: str) -> bool:
    """Compares two resourceVersions of one kind, which are decimal numbers of any length."""
    return (len(version), version) > (len(than), than)


class Cache(Generic[T]):
    """The objects of one kind by key, with their indexes."""

    def __init__(self, indexes: Indexes[T]) -> None:
        self.objects: dict[Key, T] = {}
        self.version = ""
        """The resourceVersion that lists and watch events have reached."""
        self._indexers = indexes
        self._indexes: dict[str, dict[Hashable, list[Key]]] = {name: {} for name in indexes}
        """The keys are in sorted lists. Most hold one key, for which a set would take three times the memory."""
        self._ahead: dict[Key, str] = {}
        """The versions of the objects that came from our own requests, and that the watch has not reached yet."""
        self._ahead_when_list_began: dict[Key, str] = {}
        self._forgotten_uids: set[str] = set()
        """The objects known to be gone, whose late watch events must not bring them back."""
        self._forgotten_since_list_began: set[str] | None = None

    def indexed(self, index: str, value: Hashable) -> list[T]:
        """Lists the objects that have this value in an index, sorted by key."""
        return [self.objects[key] for key in self._indexes[index].get(value, ())]

    def count(self, index: str, value: Hashable) -> int:
        """Returns how many objects have this value in an index."""
        return len(self._indexes[index].get(value, ()))

    def has_passed(self, version: str) -> bool:
        """Returns whether lists and watch events have reached this version."""
        return not is_newer(version, self.version)

    def remember(self, obj: T) -> bool:
        """Stores the response to our own request if it is newer than what is cached, and returns whether it is."""
        key, version = key_of(obj.metadata), obj.metadata.resource_version
        is_news = is_newer(version, self.version) and is_newer(version, self._ahead.get(key, ""))
        if not is_news or obj.metadata.uid in self._forgotten_uids:
            return False
        self._ahead[key] = version
        self.store(key, obj)
        return True

    def forget(self, metadata: Metadata) -> bool:
        """Drops an object that is known to be gone, and returns whether it was cached."""
        key = key_of(metadata)
        cached = self.objects.get(key)
        present = cached is not None and cached.metadata.uid == metadata.uid
        if present:
            self.store(key, None)
        if present or is_newer(metadata.resource_version, self.version):
            self._forgotten_uids.add(metadata.uid)
        if self._forgotten_since_list_began is not None:
            self._forgotten_since_list_began.add(metadata.uid)
        return present

    def apply_event(self, metadata: Metadata, obj: T | None) -> Change[T] | None:
        """Takes in a watch event, in which no object means a deletion. Returns None if it changes nothing."""
        key, version = key_of(metadata), metadata.resource_version
        self.version = version
        ahead = self._ahead.get(key)
        if ahead and not is_newer(ahead, version):
            del self._ahead[key]
        if metadata.uid in self._forgotten_uids:
            if obj is None:
                self._forgotten_uids.remove(metadata.uid)
            return None
        # Our write comes back as a deletion if it took the object out of the selector, and that is news.
        if ahead and (is_newer(ahead, version) or (ahead == version and obj is not None)):
            return None
        old = self.store(key, obj)
        return None if old is None and obj is None else (old, obj)

    def apply_bookmark(self, version: str) -> list[Change[T]]:
        """Moves the version on, and drops the remembered objects that the watch has passed without an event.

        Those are outside the informer's selector.
        """
        self.version = version
        outside = [key for key, ahead in self._ahead.items() if not is_newer(ahead, version)]
        for key in outside:
            del self._ahead[key]
        return [(self.store(key, None), None) for key in outside if key in self.objects]

    def begin_list(self) -> None:
        """Notes that a list is being requested.

        It reads the latest state, so it overrules all that was learnt before now, even after a restore of etcd.
        """
        self._ahead_when_list_began = dict(self._ahead)
        self._forgotten_since_list_began = set()

    def apply_list(self, objects: Iterable[T], version: str) -> list[Change[T]]:
        """Replaces the contents with a list's in one step, except for what our own requests have learnt since."""
        self.version = version
        self._ahead = {
            key: ahead
            for key, ahead in self._ahead.items()
            if is_newer(ahead, version) and self._ahead_when_list_began.get(key) != ahead
        }
        self._forgotten_uids, self._forgotten_since_list_began = self._forgotten_since_list_began or set(), None
        listed = {key_of(obj.metadata): obj for obj in objects if obj.metadata.uid not in self._forgotten_uids}
        changes: list[Change[T]] = []
        for key in [*listed, *(key for key in self.objects if key not in listed)]:
            new = listed.get(key)
            if key not in self._ahead and not is_unchanged(self.objects.get(key), new):
                changes.append((self.store(key, new), new))
        return changes

    def store(self, key: Key, new: T | None) -> T | None:
        """Sets or removes the object under a key, updates the indexes, and returns what was there."""
        old = self.objects.get(key)
        for name, values_of in self._indexers.items():
            index = self._indexes[name]
            before = set() if old is None else set(values_of(old))
            after = set() if new is None else set(values_of(new))
            for value in before - after:
                del index[value][bisect_left(index[value], key)]
                if not index[value]:
                    del index[value]
            for value in after - before:
                insort(index.setdefault(value, []), key)
        if new is None:
            self.objects.pop(key, None)
        else:
            self.objects[key] = new
        return old


def same_version(one: Object | None, other: Object | None) -> bool:
    """Returns whether both exist, and have the same UID and resourceVersion."""
    if one is None or other is None:
        return False
    return one.metadata.resource_version == other.metadata.resource_version and one.metadata.uid == other.metadata.uid


def is_unchanged(cached: Object | None, listed: Object | None) -> bool:
    """Returns whether the two have equal contents. After a restore of etcd, equal versions do not show that."""
    return cached is not None and (cached is listed or cached == listed)
