"""KServe's client, by REST and by gRPC. Usage: kserve_client.py HOST:PORT

Its generated messages have the same names as Triton's, so no process can import both.
"""

import asyncio
import sys

import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig

ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)


def request(binary, **options):
    given = InferInput("x", [2, 3], "FP32")
    given.set_data_from_numpy(ROWS, binary_data=binary)
    return InferRequest("double", [given], **options)


async def talk(client, *url, **route):
    async with client:
        assert await client.is_server_live(*url)
        assert await client.is_server_ready(*url)
        assert await client.is_model_ready(*url, "double")
        assert not await client.is_model_ready(*url, "absent")
        for binary in (True, False):
            response = await client.infer(
                *url, request(binary, parameters={"binary_data_output": binary}), **route
            )
            np.testing.assert_array_equal(response.outputs[0].as_numpy(), 2 * ROWS)


async def main(address):
    await talk(InferenceRESTClient(RESTConfig(protocol="v2")), f"http://{address}", model_name="double")
    await talk(InferenceGRPCClient(address))


asyncio.run(main(sys.argv[1]))
