"""These tests run inside `tools/netlab --management`."""

import pytest
from servers import KINDS


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return KINDS[request.param]
