import pytest

from support.hub_models import write_trio


@pytest.fixture(scope="module")
def server(start_module_daemon, tmp_path_factory):
    return start_module_daemon("--models", write_trio(tmp_path_factory.mktemp("models")), http=True)
