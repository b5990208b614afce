"""Gives rows what the memory cache holds, and offers it what they decoded.

Both happen outside the decode stage. That stage sees only plain data: `Decoded` values or bytes in
place of locations, a `cache_key` on each part that is wanted, and `Row.kept` for the results.
"""

import hashlib
import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from mmload.batch.job import Row
from mmload.batch.spec import BatchSpec
from mmload.cache.counts import Counts
from mmload.cache.memory import Memory
from mmload.cache.names import Names, hashed
from mmload.fields.base import input_name
from mmload.fields.selection import Part
from mmload.storage.location import Location
from mmload.storage.storage import Fetched


class _Form(NamedTuple):
    """How a field's parts are held decoded.

    Attributes:
        name: Covers the options and plugins that decide the value.
        needs: The other readers whose parts decide it too: a segment's times, or a followed clip.
    """

    name: bytes
    needs: tuple[str, ...]


class Recall:
    """One loader's use of the memory cache. Any thread may call it, with its own rows."""

    def __init__(
        self, memory: Memory, recipe: BatchSpec, plugins: list[int], names: Names, counts: Counts
    ) -> None:
        self._memory = memory
        self._names = names
        self._counts = counts
        self._forms = {name: _form(recipe, name, plugins) for name in recipe.readers}
        self._horizon = -math.inf

    def advance(self, data: str, samples: int, pass_length: int) -> None:
        self._horizon = self._memory.advance(data, samples, pass_length)

    def look_up(self, rows: Iterable[Row]) -> None:
        """Replace the content of the parts that are held, and mark those to be kept decoded."""
        hits = misses = 0
        for row in rows:
            located = row.parts.copy()
            for name, parts in located.items():
                form, found = self._forms[name], []
                for part in parts or ():
                    key = form and self._key(form, part, located)
                    held = self._memory.get(key) if key else None
                    if held is not None:
                        key = None
                    elif isinstance(part.content, Location):
                        held = self._memory.get(self._names.of(part.content))
                    elif not key:  # A cell that needs neither reading nor decoding.
                        found.append(part)
                        continue
                    hits, misses = hits + (held is not None), misses + (held is None)
                    content = part.content if held is None else held
                    found.append(Part(part.name, content, *part[2:5], key, part.limits))
                if found:
                    row.parts[name] = found
        self._counts.add(hits, misses)

    def offer(self, rows: Iterable[Row], fetched: Fetched) -> None:
        """Offer each part that was missed: decoded if its field kept that, or else as bytes."""
        for row in rows:
            for part in (part for parts in row.parts.values() for part in parts or ()):
                decoded = row.kept.get(part.cache_key)
                if decoded and self._memory.could_hold(decoded.nbytes):
                    self._memory.put(part.cache_key, decoded, decoded.nbytes, self._horizon)
                elif isinstance(place := part.content, Location) and isinstance(
                    data := fetched.get(place), bytes
                ):
                    self._memory.put(self._names.of(place), data, len(data), self._horizon)
            row.kept.clear()

    def _key(self, form: _Form, part: Part, row: dict[str, list[Part] | None]) -> Hashable:
        """Return the key of a part's decoded value, or `None` if it cannot be held so."""
        if part.json_paths or not isinstance(part.content, Location | bytes):
            return None
        if not form.needs:
            return form.name, part.extension, self._identity(part)
        others = [[(p.json_paths, self._identity(p)) for p in row[n] or ()] for n in form.needs]
        if any(identity is None for parts in others for _, identity in parts):
            return None
        return form.name, part.extension, self._identity(part), hashed(others)

    def _identity(self, part: Part) -> Hashable:
        content = part.content
        if isinstance(content, Location):
            return self._names.of(content)
        if isinstance(content, bytes):
            return hashlib.sha256(content).digest()
        if isinstance(content, str | int | float):
            return type(content).__name__, repr(content)
        return None


def _form(recipe: BatchSpec, name: str, plugins: list[int]) -> _Form | None:
    field = recipe.readers[name]
    if (own := field._cache_name()) is None:
        return None
    needs = tuple(input_name(name, option) for option in field._inputs())
    if field._follows is None:
        return _Form(hashed((own, plugins)), needs)
    if (followed := _form(recipe, field._follows, plugins)) is None:
        return None
    return _Form(hashed((own, followed.name)), (*needs, field._follows, *followed.needs))
