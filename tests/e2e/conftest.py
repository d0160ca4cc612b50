import contextlib

import pytest

from devenv.faults.api_proxy import ApiProxy
from devenv.faults.link_proxy import LinkProxy


@pytest.fixture
def api_proxy(cluster):
    with contextlib.closing(ApiProxy(cluster)) as proxy:
        yield proxy


@pytest.fixture
def link_proxy():
    """Return a proxy to a release's relay."""
    with contextlib.ExitStack() as stack:
        yield lambda release: stack.enter_context(contextlib.closing(LinkProxy(release.relay_address)))
