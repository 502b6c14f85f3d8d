"""Random checkpoints of a few kilobytes, in the formats of the real ones. Nothing is downloaded.

Each function builds its folder once a process, and returns its path as text.
"""

import functools
import io
import json
import shutil
import string
import tempfile
from pathlib import Path

_ROOT = tempfile.TemporaryDirectory(prefix="tiny-models-")

ENGLISH = [
    "the cat sat on the mat and the dog slept by the door",
    "source: candidate: reference: Is the claim true? Say yes or no.",
    " ".join(string.ascii_letters + string.digits + ".,:;?!'\"-()/<>|_"),
]
JAPANESE = ["猫はマットの上に座った。", "犬は戸のそばで寝た。", "東京は晴れです。"]
CHAT_TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
CHAT_LIMIT = 512
EMBEDDING_WINDOW = 32
COMET_POSITIONS = 68
METRICX_SCORE_TOKEN = 250_089


def _built_once(build):
    @functools.cache
    @functools.wraps(build)
    def folder_of(**options):
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        torch.set_num_threads(1)  # On tensors this small, threads only wait for each other.
        torch.manual_seed(0)
        folder = Path(tempfile.mkdtemp(prefix=build.__name__, dir=_ROOT.name))
        build(folder, **options)
        return str(folder)

    return folder_of


def copy_of(model, folder):
    """A copy to damage. Its new path also keeps it apart from models already loaded."""
    return Path(shutil.copytree(model, folder))


def _sentencepiece(path, lines, **special_ids):
    """Write a vocabulary as T5 and XLM-R publish theirs."""
    import sentencepiece

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines * 3),
        model_writer=model,
        vocab_size=160,
        hard_vocab_limit=False,
        character_coverage=1.0,
        num_threads=1,
        minloglevel=2,
        **special_ids,
    )
    path.write_bytes(model.getvalue())


def _t5_vocabulary(folder, lines):
    _sentencepiece(folder / "spiece.model", lines, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    _write_json(
        folder / "tokenizer_config.json", {"tokenizer_class": "T5Tokenizer", "extra_ids": 0}
    )


def _write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


_T5_SHAPE = {
    "d_model": 8,
    "d_kv": 4,
    "d_ff": 16,
    "num_layers": 1,
    "num_heads": 2,
    "feed_forward_proj": "gated-gelu",
    "decoder_start_token_id": 0,
}


@_built_once
def encoder_decoder(folder):
    """Like flan-t5, it knows only English letters."""
    from transformers import T5Config, T5ForConditionalGeneration

    _t5_vocabulary(folder, ENGLISH)
    config = T5Config(vocab_size=160, tie_word_embeddings=False, **_T5_SHAPE)
    T5ForConditionalGeneration(config).save_pretrained(folder)


@_built_once
def chat(folder, template=CHAT_TEMPLATE):
    """A causal model with a token for each byte. Its own settings ask for sampling."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    tokens = ["<|start|>", "<|end|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({token: id_ for id_, token in enumerate(tokens)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<|start|>", eos_token="<|end|>", chat_template=template
    ).save_pretrained(folder)
    network = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=len(tokens),
            hidden_size=16,
            intermediate_size=16,
            num_hidden_layers=1,
            num_attention_heads=2,
            max_position_embeddings=CHAT_LIMIT,
            initializer_range=0.3,
            bos_token_id=0,
            eos_token_id=1,
        )
    )
    network.generation_config.update(do_sample=True, temperature=5.0, repetition_penalty=3.0)
    network.save_pretrained(folder, max_shard_size="20KB")


def _xlm_roberta(folder):
    """Write its vocabulary and config, and return a network for them."""
    from transformers import XLMRobertaConfig, XLMRobertaModel

    _sentencepiece(folder / "sentencepiece.bpe.model", ENGLISH + JAPANESE)
    config = XLMRobertaConfig(
        vocab_size=164,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=COMET_POSITIONS,
        type_vocab_size=1,
        initializer_range=0.3,
    )
    config.save_pretrained(folder)
    return XLMRobertaModel(config, add_pooling_layer=False)


@_built_once
def embedding(folder, pooling="pooling_mode_mean_tokens"):
    _xlm_roberta(folder).save_pretrained(folder)
    modules = [
        {
            "idx": index,
            "name": str(index),
            "path": path,
            "type": f"sentence_transformers.models.{k}",
        }
        for index, (path, k) in enumerate([("", "Transformer"), ("1_Pooling", "Pooling")])
    ]
    _write_json(folder / "modules.json", modules)
    _write_json(folder / "sentence_bert_config.json", {"max_seq_length": EMBEDDING_WINDOW})
    _write_json(
        folder / "1_Pooling/config.json",
        {"word_embedding_dimension": 16, "pooling_mode_mean_tokens": False, pooling: True},
    )


@_built_once
def comet(folder):
    """As wmt22-comet-da, whose tokenizer and config lie with the model that it was trained from."""
    import torch

    base = Path(tempfile.mkdtemp(prefix="xlm-roberta", dir=_ROOT.name))
    state = {
        f"encoder.model.{key}": value for key, value in _xlm_roberta(base).state_dict().items()
    }
    state["encoder.model.embeddings.position_ids"] = torch.arange(COMET_POSITIONS)[None]
    # Sparsemax makes these 0.65, 0 and 0.35.
    for layer, scalar in enumerate([0.5, -1.0, 0.2]):
        state[f"layerwise_attention.scalar_parameters.{layer}"] = torch.tensor([scalar])
    state["layerwise_attention.gamma"] = torch.tensor([1.3])
    state["layerwise_attention.dropout_mask"] = torch.zeros(3)
    state["layerwise_attention.dropout_fill"] = torch.full((3,), -1e20)
    for index, shape in {0: (12, 96), 3: (6, 12), 6: (1, 6)}.items():
        state[f"estimator.ff.{index}.weight"] = torch.randn(shape) * 0.2
        state[f"estimator.ff.{index}.bias"] = torch.randn(shape[0]) * 0.2
    settings = {
        "class_identifier": "regression_metric",
        "encoder_model": "XLM-RoBERTa",
        "pretrained_model": str(base),
        "layer": "mix",
        "layer_transformation": "sparsemax",
        "layer_norm": False,
        "pool": "avg",
        "activations": "Tanh",
        "final_activation": None,
        "hidden_sizes": [12, 6],
    }
    _write_json(folder / "hparams.yaml", settings)
    (folder / "checkpoints").mkdir()
    torch.save(
        {"state_dict": state, "hyper_parameters": settings, "pytorch-lightning_version": "1.6.4"},
        folder / "checkpoints/model.ckpt",
    )


@_built_once
def metricx(folder, gain=1.0):
    """A pickled mT5 with a head of its own. `gain` multiplies its score before the clamp."""
    import torch
    from transformers import MT5Config, MT5ForConditionalGeneration

    _t5_vocabulary(folder, ENGLISH + JAPANESE)
    shape = {"vocab_size": 250_112, **_T5_SHAPE}
    state = MT5ForConditionalGeneration(MT5Config(**shape)).state_dict()
    # The decoder's output leans towards its start token, which keeps the score above 0.
    state["shared.weight"][0] *= 2
    state["lm_head.weight"] = torch.zeros_like(state["shared.weight"])
    state["lm_head.weight"][METRICX_SCORE_TOKEN] = state["shared.weight"][0] * gain * 0.5
    torch.save(state, folder / "pytorch_model.bin")
    _write_json(
        folder / "config.json", {"model_type": "mt5", "tie_word_embeddings": False, **shape}
    )


@_built_once
def entailment(folder):
    from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification

    AutoTokenizer.from_pretrained(chat(), pad_token="<|end|>").save_pretrained(folder)
    labels = dict(enumerate(["entailment", "neutral", "contradiction"]))
    shape = {
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 8,
    }
    config = BertConfig(vocab_size=300, id2label=labels, initializer_range=1.0, **shape)
    BertForSequenceClassification(config).save_pretrained(folder)
