"""The text metrics and their options."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from steelyard.core.inputs import Inputs
from steelyard.core.scores import Scores
from steelyard.metrics.base import ComputedMetric, Traits
from steelyard.metrics.text import doubts, formulas, tokenizers
from steelyard.metrics.text.overlap import Overlap, Pairs
from steelyard.metrics.text.routes import overlap_of
from steelyard.metrics.text.tokenizers import Tokenizer, TokenizerName


class TextMetric(ComputedMetric):
    normalize: bool = False
    """Whether to ignore width, composition, case, quotation marks, dashes and spacing."""

    as_read: bool = Field(False, exclude=True)
    """For Vertex's REST API. It is no part of the hash, since its runs always read so."""

    @property
    def reading(self) -> tuple[bool, bool]:
        return self.as_read, False

    def compute(self, inputs: Inputs) -> Scores:
        failures = inputs.references().failures | inputs.texts("response").failures
        scores = self.compare(inputs).failing(failures)
        if not self.normalize:
            doubts.note_lookalikes(inputs, scores.values, isinstance(self, ExactMatch))
        self.note_doubts(inputs, scores.values)
        return scores

    def note_doubts(self, inputs: Inputs, values: NDArray[np.float64]) -> None:
        """Note the rows on which this metric may mislead."""

    def with_options(self, signature: str) -> str:
        return (
            signature
            + "|normalize:true" * self.normalize
            + f"|where:{self.where}" * bool(self.where)
        )

    @abstractmethod
    def compare(self, inputs: Inputs) -> Scores:
        """Scores for all rows. A row that lacks a text has an empty one here."""


class ExactMatch(TextMetric):
    @property
    def traits(self) -> Traits:
        return Traits("Whether the response equals a reference, character for character.")

    def compare(self, inputs: Inputs) -> Scores:
        pairs = Pairs.of(inputs, self.normalize)
        equal = np.equal(*pairs.lengths)
        equal[equal] = [response == reference for _, response, reference in pairs.chosen(equal)]
        return Scores(pairs.highest(equal.astype(np.float64)))

    def note_doubts(self, inputs: Inputs, values: NDArray[np.float64]) -> None:
        doubts.note_spellings(inputs, values)


class Chrf(TextMetric):
    @property
    def traits(self) -> Traits:
        return Traits("F-score of shared character n-grams, as sacrebleu's chrF.", kind="corpus")

    @property
    def signature(self) -> str:
        return self.with_options(
            "chrf|case:mixed|char_order:6|word_order:0|beta:2|whitespace:false"
        )

    def compare(self, inputs: Inputs) -> Scores:
        counts = formulas.chrf_counts(overlap_of(inputs, tokenizers.CHARACTERS, self.normalize))
        return Scores(formulas.chrf(counts), counts=counts)

    def corpus_scores(self, counts: NDArray[np.float64]) -> NDArray[np.float64]:
        return formulas.chrf(counts)


class TokenMetric(TextMetric):
    tokenizer: TokenizerName = "auto"

    own_tokenizers: ClassVar[dict[str, Tokenizer]] = {}
    """The names that mean something else for this metric than for BLEU."""

    @property
    def reading(self) -> tuple[bool, bool]:
        return self.as_read, self.tokenizer == "vertex"

    def check(self) -> None:
        tokenizers.check(self.tokenizer)

    def chosen_tokenizer(self) -> Tokenizer:
        return self.own_tokenizers.get(self.tokenizer, tokenizers.BY_NAME[self.tokenizer])

    def overlap(self, inputs: Inputs) -> Overlap:
        return overlap_of(inputs, self.chosen_tokenizer(), self.normalize)

    def note_doubts(self, inputs: Inputs, values: NDArray[np.float64]) -> None:
        if self.tokenizer in ("auto", "vertex"):
            doubts.note_unspaced_alphabets(inputs)

    def signed(self, metric: str, **settings: str | bool) -> str:
        named = (f"{key}:{str(value).lower()}" for key, value in settings.items())
        return self.with_options("|".join([metric, f"tokenizer:{self.tokenizer}", *named]))


class F1(TokenMetric):
    own_tokenizers = {
        "auto": tokenizers.ANSWER_WORDS,
        "icu": tokenizers.by_icu(tokenizers.ANSWER_WORDS),
    }

    @property
    def traits(self) -> Traits:
        return Traits("F-score of shared words, without case, punctuation or English articles.")

    @property
    def signature(self) -> str:
        return self.signed("f1")

    def compare(self, inputs: Inputs) -> Scores:
        overlap = self.overlap(inputs)
        return Scores(formulas.f_score(overlap, overlap.ngrams(1).by_pair[:, 0]))

    def note_doubts(self, inputs: Inputs, values: NDArray[np.float64]) -> None:
        super().note_doubts(inputs, values)
        if self.tokenizer == "auto":
            doubts.note_short_answers(inputs, values)


class Bleu(TokenMetric):
    use_effective_order: bool = True

    @property
    def traits(self) -> Traits:
        return Traits("Precision of n-grams of up to 4 tokens, as sacrebleu's BLEU.", kind="corpus")

    @property
    def signature(self) -> str:
        return self.signed("bleu", smooth="exp", use_effective_order=self.use_effective_order)

    def compare(self, inputs: Inputs) -> Scores:
        counts = formulas.bleu_counts(self.overlap(inputs))
        return Scores(formulas.bleu(counts, self.use_effective_order), counts=counts)

    def corpus_scores(self, counts: NDArray[np.float64]) -> NDArray[np.float64]:
        return formulas.bleu(counts, effective_order=False)


class Rouge(TokenMetric):
    use_stemmer: bool = False
    split_summaries: bool = False
    """As in rouge-score, every ROUGE takes it and only ROUGE-Lsum has a use for it."""

    own_tokenizers = {
        "auto": tokenizers.WORDS,
        "vertex": tokenizers.VERTEX_WORDS,
        "icu": tokenizers.by_icu(tokenizers.WORDS),
    }

    @property
    def signature(self) -> str:
        return self.signed(self.type, use_stemmer=self.use_stemmer)

    def chosen_tokenizer(self) -> Tokenizer:
        tokenizer = super().chosen_tokenizer()
        return tokenizers.stemming(tokenizer) if self.use_stemmer else tokenizer


class RougeN(Rouge):
    @property
    def order(self) -> int:
        return int(self.type.removeprefix("rouge_"))

    @property
    def traits(self) -> Traits:
        return Traits(f"F-score of shared {self.order}-grams.")

    def compare(self, inputs: Inputs) -> Scores:
        overlap = self.overlap(inputs)
        # ROUGE-1 and ROUGE-2 mostly come together, and one pass counts both.
        shared = overlap.ngrams(max(self.order, 2)).by_pair[:, self.order - 1]
        return Scores(formulas.f_score(overlap, shared, self.order))


class RougeL(Rouge):
    @property
    def traits(self) -> Traits:
        return Traits("F-score of the longest common subsequence of tokens.")

    def compare(self, inputs: Inputs) -> Scores:
        overlap = self.overlap(inputs)
        return Scores(formulas.f_score(overlap, overlap.subsequence)).failing(overlap.too_long)


class RougeLSum(Rouge):
    @property
    def traits(self) -> Traits:
        return Traits("F-score of the longest common subsequences of sentences, one on a line.")

    @property
    def signature(self) -> str:
        return self.signed(
            "rouge_l_sum", use_stemmer=self.use_stemmer, split_summaries=self.split_summaries
        )

    def compare(self, inputs: Inputs) -> Scores:
        tokenizer = tokenizers.by_sentence(self.chosen_tokenizer(), self.split_summaries)
        overlap = overlap_of(inputs, tokenizer, self.normalize)
        return Scores(formulas.f_score(overlap, overlap.line_union)).failing(overlap.too_long)
