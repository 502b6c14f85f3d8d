import pandas as pd
import pyarrow as pa
import pytest
from pydantic import BaseModel

from steelyard.core.errors import JobError
from steelyard.datasets.staging import stage
from steelyard.storage.location import Location
from tests.support.datasets import read

COLUMNS = {"id": ["a", "b"], "response": ["東京", None], "reference": [["x", "y"], ["z"]]}
TABLE = pa.table(COLUMNS)
ROWS = TABLE.to_pylist()


@pytest.mark.parametrize(
    "make",
    [
        lambda: iter(ROWS),
        lambda: COLUMNS,
        lambda: TABLE,
        lambda: TABLE.to_batches()[0],
        lambda: TABLE.to_reader(),
        lambda: TABLE.to_pandas(),
        lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
        lambda: pd.DataFrame(COLUMNS).set_index("id"),
    ],
)
def test_the_same_rows_in_any_form_are_the_same_file(tmp_path, make):
    prefix = Location.parse(tmp_path)
    staged = stage(make(), prefix)
    assert read(staged.path).rows == ROWS
    assert staged == stage(ROWS, prefix) != stage(ROWS[:1], prefix)


def test_a_message_from_an_sdk_is_stored_as_its_fields(tmp_path):
    class Message(BaseModel):
        role: str = "assistant"

    staged = stage([{"response": Message()}], Location.parse(tmp_path))
    assert read(staged.path).rows == [{"response": {"role": "assistant"}}]


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (7, "must be a path, a DataFrame"),
        ([{}, {"a": object()}], "Row 2 of the dataset, in the column 'a', cannot be stored"),
        ({"response": "one row"}, "'response' must be a list"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns of one name"),
    ],
)
def test_what_cannot_be_stored_is_refused(tmp_path, dataset, message):
    with pytest.raises(JobError, match=message):
        stage(dataset, Location.parse(tmp_path))
