"""Takes rows from their parts to their values."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from mmload.batch.job import Row
from mmload.batch.spec import BatchSpec
from mmload.device.nested import map_leaves
from mmload.errors import SampleError, name_sample, shown
from mmload.fields.base import Context, Plans
from mmload.fields.image.field import Predecoded
from mmload.fields.image.reader import Jpeg, JpegChunks
from mmload.fields.selection import Part
from mmload.fields.tensors import NDArray, as_tensor
from mmload.order.seeds import derive, hash_name
from mmload.storage.location import Location
from mmload.storage.storage import Fetched, Storage


def decode(
    recipe: BatchSpec,
    rows: Mapping[int, Row],
    fetched: Fetched,
    stacks: Mapping[str, NDArray],
    storage: Storage,
    set_current_keys: Callable[[Row], None],
) -> None:
    """Give each row its values or its error. The rows are keyed by their places in the `stacks`.

    The work goes field by field, so that the same code runs many times in a row. `set_current_keys` is told
    of each row before work is done on it, and may raise to stop. What `fetched` lacks is for the
    native core to read.
    """

    def for_each_row(
        work: Callable[[int, Row], None], name: str | None, numbers: Iterable[int]
    ) -> None:
        for number in numbers:
            if (row := rows[number]).error:
                continue
            set_current_keys(row)
            try:
                work(number, row)
            except SampleError as error:
                fail(recipe, row, error, name)
            except Exception as error:
                name_sample(error, row.key, name)
                raise

    def decode_field(name: str) -> None:
        def plan(number: int, row: Row) -> None:
            parts, seed = row.parts[name], derive(row.pick.seed ^ salt)
            if parts and (pixels := group[number]):
                parts = [parts[0]._replace(content=pixels)]
            context = Context(name, row.key, row.pick.valid, seed, registry, row.notes, row.kept)
            plans[number] = field._plans(parts and [filled(p, fetched) for p in parts], context)

        def load(number: int, row: Row) -> None:
            value = field._value(plans.pop(number), None if stack is None else stack[number])
            (row.values if name in recipe.fields else row.notes)[name] = value

        field, salt, stack = recipe.readers[name], hash_name(name), stacks.get(name)
        plans: dict[int, Plans] = {}
        wanted = {n: row for n, row in rows.items() if not row.error and name in row.parts}
        for group in _groups(jpeg_chunks.get(name), name, wanted, fetched, stack, storage):
            for_each_row(plan, name, group)
            for_each_row(load, name, group)

    registry, jpeg_chunks = recipe.registry, recipe.jpeg_chunks()
    for name in recipe.readers:
        decode_field(name)
    if recipe.transform or recipe.collate:
        for_each_row(lambda _, row: _transform(recipe, row), None, rows)


def _groups(
    core: JpegChunks | None,
    name: str,
    rows: Mapping[int, Row],
    fetched: Fetched,
    stack: NDArray | None,
    storage: Storage,
) -> Iterator[dict[int, Predecoded | None]]:
    """Have the native core do what it can of a field. Yield the rest, with any pixels it gave."""
    jpegs, salt = {}, hash_name(name)
    for number, row in rows.items():
        if core and (parts := row.parts[name]):
            part = parts[0]
            is_unread = isinstance(part.content, Location) and part.content not in fetched
            if isinstance(part.content, Location) and not is_unread:
                part = part._replace(content=fetched[part.content])
            if is_unread or core.decodes(part):
                jpegs[number] = Jpeg(row.key, part, derive(row.pick.seed ^ salt))
                row.values[name] = None if stack is None else stack[number]
    for group in core.load(jpegs, stack, storage.scheduler) if core else ():
        declined = [jpegs[number].part.content for number, pixels in group.items() if not pixels]
        fetched |= storage.fetch_local([each for each in declined if isinstance(each, Location)])
        yield group
    yield {number: None for number in rows if number not in jpegs}


def first_error(rows: Collection[Row]) -> SampleError:
    """Take the rows' errors away, and return the first, to be raised.

    Its traceback holds the rows, and then the loader, which a cycle would keep from closing.
    """
    first = next(row.error for row in rows if row.error)
    for row in rows:
        row.error = None
    return first


def filled(part: Part, fetched: Fetched) -> Part:
    """Return a part with its bytes in place of their location."""
    if not isinstance(part.content, Location):
        return part
    if isinstance(data := fetched[part.content], SampleError):
        raise SampleError(data.args[0], url=data.url) from data.__cause__  # Rows may share a file.
    return Part(part.name, data, *part[2:])


def _transform(recipe: BatchSpec, row: Row) -> None:
    sample: Any = map_leaves(as_tensor, row.values)
    if recipe.transform:
        sample = recipe.transform(sample, row.pick.seed)
        if not (recipe.collate or isinstance(sample, dict)):
            raise TypeError(
                f"transform= must return the sample as a dict, not {type(sample).__name__}."
            )
    row.values = sample


def fail(recipe: BatchSpec, row: Row, error: SampleError, field: str | None) -> None:
    name_sample(error, row.key, field)
    parts = row.parts.get(field or "") or ()
    url = next((part.url for part in parts if part.url), row.place)
    error.url = error.url or (url and shown(url))
    if recipe.on_error != "raise":
        _drop_tracebacks(error)
    row.error = error


def _drop_tracebacks(error: BaseException | None) -> None:
    """Their frames refer back to the draft, so its memory would wait for a full collection."""
    if error is not None and error.__traceback__:
        error.__traceback__ = None
        _drop_tracebacks(error.__cause__)
        _drop_tracebacks(error.__context__)
