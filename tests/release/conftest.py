import pytest

from releases import RELEASES, installed


@pytest.fixture(params=RELEASES)
def release(request):
    return installed(request.param)
