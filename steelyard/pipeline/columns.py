"""Which column feeds each field, settled from a look at the data before any work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from steelyard.core import chat
from steelyard.core.batch import BASELINE, RESPONSE
from steelyard.core.errors import JobError, alternatives
from steelyard.core.job import Dataset
from steelyard.core.values import ALIASES, Row, column_values, plain_name, spellings
from steelyard.metrics.base import Metric
from steelyard.scoring.generation import Generator
from steelyard.scoring.suite import MetricSuite

_CHAT_COLUMN = "messages"


@dataclass(frozen=True)
class Columns:
    mapping: dict[str, str]
    id: str | None
    aliases: list[str]


def expected_columns(dataset: Dataset, suite: MetricSuite) -> set[str]:
    """The names by which a spreadsheet's header is told from a title above it."""
    fields = {m.columns.get(name, name) for m in suite.everything for name in m.traits.fields}
    aliases = {alias for field in fields for alias in ALIASES.get(field, ())}
    return {*fields, *aliases, *dataset.columns.values(), *dataset.slices, dataset.id or "id"}


class DatasetColumns:
    """The dataset's columns: those of a sample, and of further rows where one is wanted."""

    def __init__(self, sample: list[Row], further: Callable[[], Iterator[list[Row]]]) -> None:
        self._sample, self._further = sample, further
        self.keys = dict.fromkeys(key for row in sample for key in row)
        self._has_searched = False

    def in_sample(self, column: str) -> bool:
        return _holds(self._sample, column)

    def has(self, column: str) -> bool:
        """A logging system may leave a key out of many early rows."""
        if self.in_sample(column):
            return True
        if "." in column:
            return any(_holds(rows, column) for rows in self._further())
        if not self._has_searched:
            self._has_searched = True
            for rows in self._further():
                self.keys |= dict.fromkeys(sorted(set().union(*rows)))
        return bool(spellings(column, self.keys))

    def missing(self, column: str, problem: str) -> JobError:
        return JobError(f"{problem} {alternatives(column, self.keys, 'columns')}")


def _holds(rows: list[Row], column: str) -> bool:
    keys = set().union(*rows)
    if spellings(column, keys):
        return True
    return "." in column and any(v is not None for v in column_values(rows, column, keys))


def settle(dataset: Dataset, suite: MetricSuite, seen: DatasetColumns) -> Columns:
    named = {f"dataset.columns.{field}": column for field, column in dataset.columns.items()}
    named |= {f"dataset.slices.{index}": column for index, column in enumerate(dataset.slices)}
    named |= {f"dataset.{k}": v for k, v in (("id", dataset.id), ("cluster", dataset.cluster)) if v}
    for setting, column in named.items():
        if not seen.has(column):
            raise seen.missing(column, f"{setting} names '{column}', which the dataset lacks.")
    suite.check_mapping(dataset.columns)
    finder = _Finder(dict(dataset.columns), seen, [])
    for metric in suite.everything:
        finder.refuse_unfilled(metric)
        finder.feed(metric, suite)
    id_column = dataset.id or ("id" if seen.in_sample("id") else None)
    return Columns(finder.mapping, id_column, finder.aliases)


@dataclass
class _Finder:
    mapping: dict[str, str]
    seen: DatasetColumns
    aliases: list[str]

    def feed(self, metric: Metric, suite: MetricSuite) -> None:
        traits = metric.traits
        sources = [] if isinstance(metric, Generator) else _generators_of(metric, suite)
        made = {BASELINE if source.name == BASELINE else RESPONSE for source in sources}
        made |= {"prompt" for s in sources if s.prompt_template and s.name != BASELINE}
        # What a function returns is not known until it is called.
        is_open = any(source.function for source in sources)

        def is_fed(name: str, search: bool) -> bool:
            field = metric.columns.get(name, name)
            return field in made or self._find(field, search)

        if RESPONSE in made:
            self._refuse_stored_response(metric)
        if {"prompt", BASELINE} <= made & set(metric.traits.fields_read):
            self._find("prompt", search=False)
        for name in traits.optional_fields:
            is_fed(name, search=False)
        for name in traits.fields:
            choices = [name, *filter(None, [traits.fallbacks.get(name)])]
            # A stand-in is settled too, for the rows that lack the field itself.
            at_hand = [choice for choice in choices if is_fed(choice, search=False)]
            if not (at_hand or is_open or any(is_fed(choice, search=True) for choice in choices)):
                raise self._unfed(metric, metric.columns.get(name, name))

    def refuse_unfilled(self, metric: Metric) -> None:
        for text, cure in metric.unfilled().items():
            if plain_name(text) in (*ALIASES, *self.mapping) or self.seen.in_sample(text):
                raise JobError(f"{_who(metric)} would send {{{text}}} unfilled. {cure}")

    def _refuse_stored_response(self, metric: Metric) -> None:
        """A prompt may call the response `answer`, which the dataset calls an old one."""
        if RESPONSE in (metric.columns.get(name, name) for name in metric.traits.fields_read):
            return
        settled = {*metric.columns, *self.mapping, plain_name(self.mapping.get(RESPONSE, RESPONSE))}
        for name in set(metric.traits.fields_read).intersection(ALIASES[RESPONSE]) - settled:
            if self.seen.in_sample(name):
                raise JobError(
                    f"{_who(metric)} reads '{name}', which may mean the dataset's column or the "
                    f"generated response. Add columns: {{{name}: response}} to the metric, or "
                    f"columns: {{{name}: {name}}} for the column."
                )

    def _find(self, field: str, search: bool) -> bool:
        has = self.seen.has if search else self.seen.in_sample
        if field in self.mapping or has(field):
            return True
        candidates = self._aliases(field, has)
        if (
            not candidates
            and field in chat.TURNS
            and self.seen.in_sample(f"{_CHAT_COLUMN}.{field}")
        ):
            candidates = [f"{_CHAT_COLUMN}.{field}"]
        if len(candidates) != 1:
            return False
        # The field's own column may yet turn up further down.
        if not self.seen.has(field):
            self.mapping[field] = candidates[0]
            self.aliases.append(f"Using the column '{candidates[0]}' as {field}.")
        return True

    def _aliases(self, field: str, has: Callable[[str], bool]) -> list[str]:
        taken = set(map(plain_name, self.mapping.values()))
        return [alias for alias in ALIASES.get(field, ()) if alias not in taken and has(alias)]

    def _unfed(self, metric: Metric, field: str) -> JobError:
        rivals = " and ".join(f"'{alias}'" for alias in self._aliases(field, self.seen.has))
        found = f"both {rivals} could be it" if rivals else "no column has that name"
        fix = f"Say which holds it: --map {field}=COLUMN, or dataset.columns in the job."
        return self.seen.missing(field, f"{_who(metric)} needs '{field}', and {found}. {fix}")


def _who(metric: Metric) -> str:
    return "Generating" if isinstance(metric, Generator) else f"The metric '{metric.name}'"


def _generators_of(metric: Metric, suite: MetricSuite) -> list[Generator]:
    return [g for g in suite.generators if g.name in (metric.variant or RESPONSE, BASELINE)]
