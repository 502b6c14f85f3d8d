import json
import os
import shutil

import pytest

from steelyard.core.errors import RunError
from tests.support import recipes, tiny_models


def copy_with(folder, **changes):
    folder = tiny_models.copy_of(tiny_models.comet(), folder / "comet")
    settings = json.loads((folder / "hparams.yaml").read_text())
    (folder / "hparams.yaml").write_text(json.dumps(settings | changes))
    return folder, settings


def test_it_follows_the_published_recipe(score, translations):
    rows = [*translations, translations[0] | {"response": ""}]
    expected = [recipes.comet(row) for row in rows]
    assert score("comet", rows).values == pytest.approx(expected, abs=1e-5)


def test_a_long_text_fails_unless_it_may_be_cut(score, translations):
    row = translations[0] | {"source": "the cat sat on the mat " * 30}
    failure = score("comet", [row]).failures[0]
    assert failure.kind == "too_long"
    assert failure.message.startswith("'source' has ")
    cut = score("comet", [row], truncate=True)
    assert cut.values == pytest.approx([recipes.comet(row)], abs=1e-5)


def test_a_folder_may_hold_the_base_models_files(score, translations, tmp_path):
    folder, settings = copy_with(tmp_path, pretrained_model="/absent")
    shutil.copytree(settings["pretrained_model"], folder, dirs_exist_ok=True)
    assert list(score("comet", translations, folder).values) == list(
        score("comet", translations).values
    )


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("class_identifier", "unified_metric"),
        ("layer_transformation", "softmax"),
        ("layer_norm", True),
        ("final_activation", "Sigmoid"),
    ],
)
def test_another_architecture_is_refused(score, translations, tmp_path, key, value):
    folder, _ = copy_with(tmp_path, **{key: value})
    with pytest.raises(RunError, match=f"its {key} is {value}"):
        score("comet", translations, folder)


def test_a_checkpoint_cannot_run_code(score, translations, tmp_path, torch):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    folder, _ = copy_with(tmp_path)
    torch.save({"state_dict": MakesAFolder()}, folder / "checkpoints/model.ckpt")
    with pytest.raises(RunError, match="holds more than weights"):
        score("comet", translations, folder)
    assert not (tmp_path / "made").exists()
