"""Which column holds each field, resolved from a preview of the data before any work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from steelyard.core.batch import BASELINE, RESPONSE, FieldRules
from steelyard.core.conversation.views import TURNS
from steelyard.core.errors import JobError
from steelyard.core.filters import Filter
from steelyard.core.job import Dataset
from steelyard.core.notes import note
from steelyard.core.values import ALIASES, LATER_ALIASES, plain_name
from steelyard.datasets.columns import DatasetColumns
from steelyard.metrics.agents.trajectory import PREDICTED, REFERENCE
from steelyard.metrics.base import Metric
from steelyard.scoring.generation import Generator
from steelyard.scoring.suite import MetricSuite

_IN_MESSAGES = {name: f"messages.{name}" for name in TURNS}
_LATER_IN_MESSAGES = {"context": "messages.context", PREDICTED: "messages"}
_OPPOSITES = {
    RESPONSE: "reference",
    BASELINE: RESPONSE,
    PREDICTED: REFERENCE,
    "retrieved_ids": "relevant_ids",
}


@dataclass(frozen=True)
class Columns:
    mapping: dict[str, str]
    id: str | None
    aliases: list[str]
    rules: FieldRules


def expected_columns(dataset: Dataset, suite: MetricSuite) -> set[str]:
    """The names by which a spreadsheet's header is told from a title above it."""
    fields = {m.columns.get(name, name) for m in suite.everything for name in m.traits.fields}
    aliases = {
        alias
        for field in fields
        for known in (ALIASES, LATER_ALIASES)
        for alias in known.get(field, ())
    }
    return {*fields, *aliases, *dataset.columns.values(), *dataset.slices, dataset.id or "id"}


def resolve_columns(dataset: Dataset, suite: MetricSuite, available: DatasetColumns) -> Columns:
    """Find a column for each field that the job reads, or refuse the job."""
    named = {f"dataset.columns.{field}": column for field, column in dataset.columns.items()}
    named |= {f"dataset.slices.{index}": column for index, column in enumerate(dataset.slices)}
    named |= {f"dataset.{k}": v for k, v in (("id", dataset.id), ("cluster", dataset.cluster)) if v}
    named |= {f"dataset.lists.{index}": column for index, column in enumerate(dataset.lists)}
    for setting, column in named.items():
        if not available.has(column):
            raise available.missing(column, f"{setting} names '{column}', which the dataset lacks.")
    suite.check_mapping(dataset.columns)
    resolver = _FieldResolver(dict(dataset.columns), available, [], set(), set())
    for metric in suite.everything:
        resolver.refuse_unfilled(metric)
        resolver.resolve(metric, suite)
    for metric in suite.everything:
        resolver.note_doubts(metric, suite)
    id_column = dataset.id or ("id" if available.in_preview("id") else None)
    rules = FieldRules(
        dataset.keep_thinking, frozenset(resolver.present), frozenset(resolver.later)
    )
    return Columns(resolver.mapping, id_column, resolver.aliases, rules)


@dataclass
class _FieldResolver:
    """Adds to the job's mapping the columns that stand under a field's other name."""

    mapping: dict[str, str]
    available: DatasetColumns
    aliases: list[str]
    present: set[str]
    later: set[str]

    def resolve(self, metric: Metric, suite: MetricSuite) -> None:
        traits = metric.traits
        generators = [] if isinstance(metric, Generator) else _generators_of(metric, suite)
        made = {BASELINE if generator.name == BASELINE else RESPONSE for generator in generators}
        made |= {"prompt" for s in generators if s.prompt_template and s.name != BASELINE}
        # What a function returns is not known until it is called.
        may_be_generated = any(generator.function for generator in generators)

        def is_supplied(name: str, search: bool) -> bool:
            field = metric.columns.get(name, name)
            is_needed = name in traits.fields or metric.takes_later_aliases
            return field in made or self._find(field, search, is_needed)

        for column in (Filter.parse(text).column for text in metric.where):
            if not (may_be_generated or is_supplied(column, search=True)):
                problem = (
                    f"{_subject(metric)} has '{column}' in its `where`, which the dataset lacks."
                )
                raise self.available.missing(column, problem)
        if RESPONSE in made:
            self._refuse_stored_response(metric)
        if {"prompt", BASELINE} <= made & set(metric.traits.fields_read):
            self._find("prompt", search=False)
        for name in traits.optional_fields:
            is_supplied(name, search=False)
        for name in traits.fields:
            choices = [name, *filter(None, [traits.fallbacks.get(name)])]
            # A stand-in is resolved too, for the rows that lack the field itself.
            if name in traits.fallbacks and is_supplied(name, search=True):
                self.present.add(metric.columns.get(name, name))
            previewed = [choice for choice in choices if is_supplied(choice, search=False)]
            if not (
                previewed
                or may_be_generated
                or any(is_supplied(choice, search=True) for choice in choices)
            ):
                raise self._missing_field(metric, metric.columns.get(name, name))

    def note_doubts(self, metric: Metric, suite: MetricSuite) -> None:
        """Note a column that an optional field leaves unused, and one that stands on both sides."""
        traits = metric.traits
        for name in () if metric.takes_later_aliases else traits.optional_fields:
            if name in metric.columns or (name in traits.fallbacks.values() and name in self.later):
                continue
            is_read = name in self.mapping or self.available.in_preview(name)
            unused = [] if is_read else self._later_aliases(name, self.available.in_preview)
            for column in [self.mapping[name]] if name in self.later else unused[:1]:
                note(
                    "unused_column",
                    f"{_subject(metric)} can also read {name}, but was not given '{column}'. "
                    f"To give it: --map {name}={column}.",
                )
        fields = {name: metric.columns.get(name, name) for name in traits.fields}
        columns = {name: plain_name(self.mapping.get(own, own)) for name, own in fields.items()}
        for one, other in () if suite.generators else _OPPOSITES.items():
            if one in columns and columns[one] == columns.get(other):
                note(
                    "same_column",
                    f"{_subject(metric)} reads '{columns[one]}' as both {one} and {other}, so it "
                    "compares the column with itself. Map one of them to another.",
                )

    def refuse_unfilled(self, metric: Metric) -> None:
        for text, cure in metric.unfilled().items():
            if plain_name(text) in (*ALIASES, *self.mapping) or self.available.in_preview(text):
                raise JobError(f"{_subject(metric)} would send {{{text}}} unfilled. {cure}")

    def _refuse_stored_response(self, metric: Metric) -> None:
        """Refuse a name such as `answer` that may mean the generated response or a stored one."""
        if RESPONSE in (metric.columns.get(name, name) for name in metric.traits.fields_read):
            return
        mapped = {*metric.columns, *self.mapping, plain_name(self.mapping.get(RESPONSE, RESPONSE))}
        for name in set(metric.traits.fields_read).intersection(ALIASES[RESPONSE]) - mapped:
            if self.available.in_preview(name):
                raise JobError(
                    f"{_subject(metric)} reads '{name}', which may mean the dataset's column or "
                    f"the generated response. Add columns: {{{name}: response}} to the metric, or "
                    f"columns: {{{name}: {name}}} for the column."
                )

    def _find(self, field: str, search: bool, is_needed: bool = False) -> bool:
        has = self.available.has if search else self.available.in_preview
        if field in self.mapping or has(field):
            return True
        candidates = self._aliases(field, has) or self._in_messages(field, _IN_MESSAGES)
        if is_later := is_needed and not candidates:
            candidates = self._later_aliases(field, has)
        if len(candidates) != 1:
            return False
        # The field's own column may yet turn up further down.
        if not self.available.has(field):
            self.mapping[field] = candidates[0]
            self.later |= {field} if is_later else set()
            self.aliases.append(f"Using the column '{candidates[0]}' as {field}.")
        return True

    def _aliases(
        self, field: str, has: Callable[[str], bool], known: Mapping[str, Sequence[str]] = ALIASES
    ) -> list[str]:
        taken = set(map(plain_name, self.mapping.values()))
        return [alias for alias in known.get(field, ()) if alias not in taken and has(alias)]

    def _later_aliases(self, field: str, has: Callable[[str], bool]) -> list[str]:
        found = self._aliases(field, has, LATER_ALIASES)
        return found or self._in_messages(field, _LATER_IN_MESSAGES)

    def _in_messages(self, field: str, paths: Mapping[str, str]) -> list[str]:
        return [paths[field]] if field in paths and self.available.in_preview(paths[field]) else []

    def _missing_field(self, metric: Metric, field: str) -> JobError:
        has = self.available.has
        rivals = " and ".join(
            map(repr, self._aliases(field, has) or self._later_aliases(field, has))
        )
        found = f"both {rivals} could be it" if rivals else "no column has that name"
        fix = f"Say which holds it: --map {field}=COLUMN, or dataset.columns in the job."
        return self.available.missing(
            field,
            f"{_subject(metric)} needs '{field}', and {found}. {fix}",
            _OPPOSITES.get(field, ""),
        )


def _subject(metric: Metric) -> str:
    return "Generating" if isinstance(metric, Generator) else f"The metric '{metric.name}'"


def _generators_of(metric: Metric, suite: MetricSuite) -> list[Generator]:
    return [g for g in suite.generators if g.name in (metric.variant or RESPONSE, BASELINE)]
