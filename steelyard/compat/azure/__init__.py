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
from steelyard.compat.azure.overlap import (
    BleuScoreEvaluator,
    GleuScoreEvaluator,
    MeteorScoreEvaluator,
    RougeScoreEvaluator,
    RougeType,
)
from steelyard.compat.azure.shapes import (
    AzureAIProject,
    Conversation,
    EvaluationResult,
    EvaluatorConfig,
    Message,
)
from steelyard.compat.common.absent import refusing

__all__ = [
    "AzureAIProject",
    "AzureOpenAIModelConfiguration",
    "BleuScoreEvaluator",
    "CoherenceEvaluator",
    "ContentSafetyEvaluator",
    "Conversation",
    "EvaluationResult",
    "EvaluatorConfig",
    "F1ScoreEvaluator",
    "FluencyEvaluator",
    "GleuScoreEvaluator",
    "GroundednessEvaluator",
    "HateUnfairnessEvaluator",
    "IndirectAttackEvaluator",
    "Message",
    "MeteorScoreEvaluator",
    "OpenAIModelConfiguration",
    "ProtectedMaterialEvaluator",
    "QAEvaluator",
    "RelevanceEvaluator",
    "RougeScoreEvaluator",
    "RougeType",
    "SelfHarmEvaluator",
    "SexualEvaluator",
    "SimilarityEvaluator",
    "ViolenceEvaluator",
    "evaluate",
]

_NOT_OFFERED = {
    "RetrievalEvaluator ResponseCompletenessEvaluator IntentResolutionEvaluator "
    "TaskAdherenceEvaluator ToolCallAccuracyEvaluator GroundednessProEvaluator "
    "CodeVulnerabilityEvaluator UngroundedAttributesEvaluator": (
        "Give Azure's own evaluator to evaluate, which takes any callable, or see "
        "`steelyard metrics list` for ours."
    ),
    "AzureOpenAIGrader AzureOpenAILabelGrader AzureOpenAIPythonGrader AzureOpenAIScoreModelGrader "
    "AzureOpenAIStringCheckGrader AzureOpenAITextSimilarityGrader": (
        "Graders run in Azure's service. Write a function, or a rubric for steelyard.evaluate."
    ),
    "AIAgentConverter SKAgentConverter simulator red_team": (
        "Make the data with Azure's own, and evaluate it here."
    ),
}
__getattr__ = refusing(__name__, _NOT_OFFERED)
