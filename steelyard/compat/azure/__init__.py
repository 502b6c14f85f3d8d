"""`azure.ai.evaluation`'s names, on Steelyard. docs/from-azure.md lists what differs."""

from steelyard.compat.azure.evaluation import evaluate
from steelyard.compat.azure.evaluators import (
    CoherenceEvaluator,
    ContentSafetyEvaluator,
    F1ScoreEvaluator,
    FluencyEvaluator,
    GroundednessEvaluator,
    HateUnfairnessEvaluator,
    IndirectAttackEvaluator,
    ProtectedMaterialEvaluator,
    QAEvaluator,
    RelevanceEvaluator,
    SelfHarmEvaluator,
    SexualEvaluator,
    SimilarityEvaluator,
    ViolenceEvaluator,
)
from steelyard.compat.azure.model_config import (
    AzureOpenAIModelConfiguration,
    OpenAIModelConfiguration,
)

__all__ = [
    "AzureOpenAIModelConfiguration",
    "CoherenceEvaluator",
    "ContentSafetyEvaluator",
    "F1ScoreEvaluator",
    "FluencyEvaluator",
    "GroundednessEvaluator",
    "HateUnfairnessEvaluator",
    "IndirectAttackEvaluator",
    "OpenAIModelConfiguration",
    "ProtectedMaterialEvaluator",
    "QAEvaluator",
    "RelevanceEvaluator",
    "SelfHarmEvaluator",
    "SexualEvaluator",
    "SimilarityEvaluator",
    "ViolenceEvaluator",
    "evaluate",
]
