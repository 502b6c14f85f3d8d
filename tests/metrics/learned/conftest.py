"""Each metric's published recipe, one row at a time, with no batch and no padding."""

import json
from pathlib import Path

import pytest

from steelyard.metrics.registry import build_metrics
from tests.support import tiny_models
from tests.support.scoring import inputs_of


@pytest.fixture(scope="session", autouse=True)
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def score():
    """Scores rows with a metric, by default on its tiny checkpoint."""

    def scores_of(kind, rows, model=None, **options):
        model = model or getattr(tiny_models, kind.removesuffix("_similarity"))()
        (metric,) = build_metrics([{"type": kind, "model": str(model), **options}])
        return metric.score(inputs_of(rows))

    return scores_of


@pytest.fixture
def translations():
    """Of several lengths, some near enough to share a padded batch."""
    rows = [
        ("the cat sat on the mat", "猫はマットの上に座った。", "猫はマットの上に寝た。"),
        ("the dog slept by the door", "犬は戸のそばで寝た。", "犬は戸のそばに座った。"),
        ("東京は晴れです。", "the cat sat by the dog", "the cat sat on the dog door"),
        ("yes", "no", "yes"),
        ("Is the claim true?", "ＡＢＣ　１２３", "ABC 123"),
    ]
    return [dict(zip(("source", "response", "reference"), row, strict=True)) for row in rows]


@pytest.fixture(scope="session")
def embed(torch, transformers):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_models.embedding())
    network = transformers.AutoModel.from_pretrained(tiny_models.embedding())

    def embedding_of(text, pool=lambda states: states.mean(0)):
        return pool(network(**tokenizer(text, return_tensors="pt"))[0][0]).detach()

    return embedding_of


@pytest.fixture(scope="session")
def cosine_by_recipe(torch, embed):
    def cosine(row, **options):
        vectors = (embed(row[field], **options) for field in ("response", "reference"))
        return torch.cosine_similarity(*vectors, dim=0).item()

    return cosine


@pytest.fixture(scope="session")
def comet_by_recipe(torch, transformers):
    folder = Path(tiny_models.comet())
    base = json.loads((folder / "hparams.yaml").read_text())["pretrained_model"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    config = transformers.AutoConfig.from_pretrained(base)
    encoder = transformers.XLMRobertaModel(config, add_pooling_layer=False).eval()
    state = torch.load(folder / "checkpoints/model.ckpt")["state_dict"]
    encoder.load_state_dict({key: state[f"encoder.model.{key}"] for key in encoder.state_dict()})

    def embedding_of(text):
        limit = tiny_models.COMET_POSITIONS - 4
        tokens = tokenizer(text, return_tensors="pt", truncation=True, max_length=limit)
        first, _, last = encoder(**tokens, output_hidden_states=True).hidden_states
        return 1.3 * (0.65 * first + 0.35 * last)[0].mean(0)

    def layer(index, values):
        return state[f"estimator.ff.{index}.weight"] @ values + state[f"estimator.ff.{index}.bias"]

    def comet(row):
        src, mt, ref = (embedding_of(row[field]) for field in ("source", "response", "reference"))
        features = torch.cat([mt, ref, mt * ref, abs(mt - ref), mt * src, abs(mt - src)])
        return layer(6, layer(3, layer(0, features).tanh()).tanh()).item()

    return comet


@pytest.fixture(scope="session")
def metricx_by_recipe(torch, transformers):
    folder = tiny_models.metricx()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.MT5Model.from_pretrained(folder)
    # Read from the file, so that a transformers that ties it to the embeddings fails the tests.
    head = torch.load(Path(folder, "pytorch_model.bin"))["lm_head.weight"][250_089]

    def metricx(row, form="source: {source} candidate: {response} reference: {reference}"):
        ids = tokenizer.encode(form.format(**row), truncation=True, max_length=1536)[:-1]
        output = network(torch.tensor([ids]), decoder_input_ids=torch.tensor([[0]]))
        return (output.last_hidden_state[0, 0] @ head).item()

    return metricx
