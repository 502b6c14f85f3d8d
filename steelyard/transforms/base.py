"""What the steps share: the batch's coder, and a place in the worker's session."""

import contextlib
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from steelyard.core.batch import Batch
from steelyard.scoring.session import Session, SessionConfig

_USUAL_ROW_BYTES = 1000


class _BatchCoder(beam.coders.PickleCoder):
    """Beam samples the size of elements even between fused steps, by encoding them."""

    def _create_impl(self) -> Any:
        pickling = super()._create_impl()
        return beam.coders.coder_impl.CallbackCoderImpl(pickling.encode, pickling.decode, _size)


def _size(batch: Batch) -> int:
    return sum(map(len, batch.lines)) if batch.lines else len(batch) * _USUAL_ROW_BYTES


beam.coders.registry.register_coder(Batch, _BatchCoder)


class SessionFn(beam.DoFn):
    """A step that stops when any worker has failed, and stops the others when it fails itself."""

    session: Session

    def __init__(self, config: SessionConfig) -> None:
        self._config = config

    def setup(self) -> None:
        self.session = Session.join(self._config)

    def teardown(self) -> None:
        self.session.leave()

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            self.session.check()
            yield
        except Exception as error:
            self.session.fail(error)
            self.session.check()
