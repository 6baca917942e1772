import pytest

from flightrt.identification.readers import read_log
from tests.made_up_logs import made_up_flight


@pytest.fixture(scope="session")
def flight():
    return made_up_flight()


@pytest.fixture
def read(tmp_path):
    """Reads bytes or text as a log, from a file whose name says nothing of its kind."""

    def run(content, start=None):
        path = tmp_path / "flight"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_log(path, start)

    return run
