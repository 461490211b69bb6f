"""The lists, dicts and iterators that results come in. Each converts to a flat table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, SupportsIndex, overload

from battleship.clients.flat_table import FlatTable, Tabular, get_header
from battleship.clients.html_tables import MAX_ROWS, render_table

# For each attribute of a result type, its value in each item.
type Attributes = Mapping[str, Sequence[Any]]
# It must be a module-level function or a `partial` of one, so that results can be pickled.
type Layout[Items] = Callable[[Items], FlatTable]


class AttributeColumns(dict[str, Sequence[Any]]):
    """The `Attributes` of `items`, each collected on first use."""

    def __init__(self, items: Sequence[object]) -> None:
        self._items = items

    def __missing__(self, name: str) -> Sequence[Any]:
        values = self[name] = list(map(attrgetter(name), self._items))
        return values


class ResultList[T](list[T], Tabular):
    """A list, and its slices, with a `layout`.

    The default layout only serves `dataclasses.asdict`, which copies a list through its type.
    """

    def __init__(self, items: Iterable[T] = (), layout: Layout[Sequence[T]] = list) -> None:  # type: ignore[assignment]
        super().__init__(items)
        self._layout = layout

    @overload
    def __getitem__(self, index: SupportsIndex) -> T: ...

    @overload
    def __getitem__(self, index: slice) -> ResultList[T]: ...

    def __getitem__(self, index: SupportsIndex | slice) -> T | ResultList[T]:
        if isinstance(index, slice):
            return ResultList(super().__getitem__(index), self._layout)
        return super().__getitem__(index)

    def iter_flat_tables(self) -> Iterator[FlatTable]:
        yield self._layout(self)

    def _repr_html_(self) -> str:
        return _render_preview(self._layout(self[: MAX_ROWS + 1]), len(self))


class ResultDict[Key, Value](dict[Key, Value], Tabular):
    def __init__(self, items: Mapping[Key, Value], layout: Layout[Mapping[Key, Value]]) -> None:
        super().__init__(items)
        self._layout = layout

    def iter_flat_tables(self) -> Iterator[FlatTable]:
        yield self._layout(self)

    def _repr_html_(self) -> str:
        return _render_preview(self._layout(dict(islice(self.items(), MAX_ROWS + 1))), len(self))


class ResultIterator[T](Iterator[T], Tabular):
    """Iterates over column-oriented `pages`. A conversion consumes them without creating items."""

    def __init__(
        self,
        pages: Iterable[Attributes],
        create_items: Callable[[Attributes], Iterator[T]],
        layout: Layout[Attributes],
    ) -> None:
        self._pages, self._create_items, self._layout = iter(pages), create_items, layout
        self._page_items: Iterator[T] = iter(())

    def __next__(self) -> T:
        while (item := next(self._page_items, None)) is None:
            self._page_items = self._create_items(next(self._pages))
        return item

    def iter_pages(self) -> Iterator[Attributes]:
        """Yield the remaining items by attribute, in at least one page."""
        yield AttributeColumns(list(self._page_items))
        yield from self._pages

    def iter_flat_tables(self) -> Iterator[FlatTable]:
        return map(self._layout, self.iter_pages())


def _render_preview(table: FlatTable, item_count: int) -> str:
    rows = zip(*(column.values for column in table), strict=True)
    return render_table(get_header(table), rows, f"{item_count:,} in total")
