from functools import partial

import pytest

from tests.logs.printed import Printed


@pytest.fixture
def job(monkeypatch):
    return partial(Printed, monkeypatch)
