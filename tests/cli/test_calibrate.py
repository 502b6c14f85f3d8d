import json

import pytest

import steelyard
from tests.support.command import command

RIGHT = {"name": "right", "type": "pointwise", "scale": [0, 1], "template": "Rate {response}"}


@pytest.fixture
def run(server, tmp_path):
    """The judge passes 80% and people 60%. A quarter of the rows have a label, in a CSV file."""
    kinds = [(1, "○"), (1, "○"), (1, "○"), (1, "×"), (0, "×")] * 80
    lines = [f"score={score},{label if n < 100 else ''}" for n, (score, label) in enumerate(kinds)]
    data = tmp_path / "data.csv"
    data.write_text("\n".join(["response,人手", *lines]), encoding="utf-8")
    return steelyard.evaluate(data, [RIGHT], server.judge(), tmp_path, progress=False).run_dir


def test_a_lenient_judge_is_corrected_and_a_wrong_column_refused(run):
    done = command("calibrate", run, "--metric", "right", "--labels", "人手", "--json")
    found = json.loads(done.stdout)
    assert (found["labelled"], found["judge_mean"]) == (100, 0.8)
    assert found["corrected_mean"] == pytest.approx(0.6)
    assert 0.5 < found["ci"][0] < 0.6 < found["ci"][1] < 0.7
    assert found["agreement"]["accuracy"] == 0.8
    assert found["agreement"]["confusion"]["counts"] == [[20, 20], [0, 60]]
    for words in ("Cohen's kappa", "Corrected", "random sample"):
        assert words in done.stderr

    done = command("calibrate", run, "--metric", "right", "--labels", "人手評価", exit_code=2)
    assert "Did you mean '人手'?" in done.stderr
