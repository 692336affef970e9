import grpc
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub

from support.grpc_calls import address


@pytest.fixture
def connect(request):
    def connect(daemon, unix=False):
        client = triton.InferenceServerClient(f"unix://{daemon.socket}" if unix else address(daemon))
        request.addfinalizer(client.close)
        return client

    return connect


@pytest.fixture
def stock(connect, web):
    return connect(web)


@pytest.fixture
def channel(web):
    with grpc.insecure_channel(address(web)) as channel:
        yield channel


@pytest.fixture
def stub(channel):
    return GRPCInferenceServiceStub(channel)
