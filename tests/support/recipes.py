"""Published recipes on the tiny checkpoints: one row at a time, with no batch and no padding."""

import functools
import json
import math
from pathlib import Path

from tests.support import tiny_models

# Of several lengths, some near enough to share a padded batch.
TRANSLATIONS = [
    dict(zip(("source", "response", "reference"), row, strict=True))
    for row in [
        ("the cat sat on the mat", "猫はマットの上に座った。", "猫はマットの上に寝た。"),
        ("the dog slept by the door", "犬は戸のそばで寝た。", "犬は戸のそばに座った。"),
        ("東京は晴れです。", "the cat sat by the dog", "the cat sat on the dog door"),
        ("yes", "no", "yes"),
        ("Is the claim true?", "ＡＢＣ　１２３", "ABC 123"),
    ]
]


@functools.cache
def loaded(kind, folder):
    import transformers

    return getattr(transformers, kind).from_pretrained(folder)


def embed(text, pool=lambda states: states.mean(0)):
    folder = tiny_models.embedding()
    tokens = loaded("AutoTokenizer", folder)(text, return_tensors="pt")
    return pool(loaded("AutoModel", folder)(**tokens)[0][0]).detach()


def cosine(row, **options):
    import torch

    vectors = (embed(row[field], **options) for field in ("response", "reference"))
    return torch.cosine_similarity(*vectors, dim=0).item()


@functools.cache
def _comet_parts():
    import torch
    from transformers import XLMRobertaModel

    folder = Path(tiny_models.comet())
    base = json.loads((folder / "hparams.yaml").read_text())["pretrained_model"]
    encoder = XLMRobertaModel(loaded("AutoConfig", base), add_pooling_layer=False).eval()
    state = torch.load(folder / "checkpoints/model.ckpt")["state_dict"]
    encoder.load_state_dict({key: state[f"encoder.model.{key}"] for key in encoder.state_dict()})
    return loaded("AutoTokenizer", base), encoder, state


def comet(row):
    import torch

    tokenizer, encoder, state = _comet_parts()

    def embedding_of(text):
        limit = tiny_models.COMET_POSITIONS - 4
        tokens = tokenizer(text, return_tensors="pt", truncation=True, max_length=limit)
        first, _, last = encoder(**tokens, output_hidden_states=True).hidden_states
        return 1.3 * (0.65 * first + 0.35 * last)[0].mean(0)

    def layer(index, values):
        return state[f"estimator.ff.{index}.weight"] @ values + state[f"estimator.ff.{index}.bias"]

    src, mt, ref = (embedding_of(row[field]) for field in ("source", "response", "reference"))
    features = torch.cat([mt, ref, mt * ref, abs(mt - ref), mt * src, abs(mt - src)])
    return layer(6, layer(3, layer(0, features).tanh()).tanh()).item()


@functools.cache
def _metricx_head():
    """Read from the file, so that a transformers that ties it to the embeddings fails the tests."""
    import torch

    return torch.load(Path(tiny_models.metricx(), "pytorch_model.bin"))["lm_head.weight"][250_089]


def metricx(row, form="source: {source} candidate: {response} reference: {reference}"):
    import torch

    tokenizer, network = (loaded(k, tiny_models.metricx()) for k in ("AutoTokenizer", "MT5Model"))
    ids = tokenizer.encode(form.format(**row), truncation=True, max_length=1536)[:-1]
    output = network(torch.tensor([ids]), decoder_input_ids=torch.tensor([[0]]))
    return (output.last_hidden_state[0, 0] @ _metricx_head()).item()


def label_chance(kind, prompt, label):
    """The probability of a label, from the loss that transformers would train on."""
    import torch

    folder = getattr(tiny_models, kind)()
    tokenizer = loaded("AutoTokenizer", folder)
    answer = tokenizer.encode(label, add_special_tokens=False)
    if kind == "chat":
        network = loaded("AutoModelForCausalLM", folder)
        asked = tokenizer.encode(f"<|start|>user\n{prompt}<|end|><|start|>assistant\n")
        ids, targets = asked + answer, [-100] * len(asked) + answer
    else:
        network = loaded("AutoModelForSeq2SeqLM", folder)
        ids, targets = tokenizer.encode(prompt), answer
    loss = network(torch.tensor([ids]), labels=torch.tensor([targets])).loss
    return math.exp(-loss.item() * len(answer))


def label_shares(kind, prompt, labels):
    chances = {label: label_chance(kind, prompt, label) for label in labels}
    return {label: chance / sum(chances.values()) for label, chance in chances.items()}
