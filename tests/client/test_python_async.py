"""inferd.AsyncClient."""

import asyncio

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import inferd
from support import small_models
from support.small_models import FOREVER

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def run(socket, work):
    async def main():
        async with inferd.AsyncClient(socket) as client:
            await work(client)

    asyncio.run(main())


def test_many_tasks_each_get_their_own_answer(daemon):
    inputs = [np.full((1 + 37 * i % 50, 300), i, np.float32) for i in range(500)]

    async def work(client):
        results = await asyncio.gather(*(client.infer("double", {"x": x}) for x in inputs))
        for x, result in zip(inputs, results):
            assert_array_equal(result["y"], 2 * x)

    run(daemon.socket, work)


def test_models_and_tensors(daemon, tmp_path):
    path = small_models.save(small_models.scale([1, 2, 3]), tmp_path / "model.onnx", "model.data")

    async def work(client):
        assert (await client.load("columns", path))["name"] == "columns"
        assert await client.ready("columns") and (await client.info("columns"))["state"] == "ready"
        assert "columns" in [model["name"] for model in await client.models()]
        async with await client.tensor(6) as flat:
            flat.numpy()[:] = X.ravel()
            matrix = await flat.reshape((-1, 3))
        kept = await client.infer("columns", {"x": matrix}, keep=True)
        await client.infer("double", {"x": kept["y"]}, into={"y": matrix})
        assert_array_equal(matrix.numpy(), X * [2, 4, 6])
        await client.unload("columns")
        with pytest.raises(inferd.Error, match="columns"):
            await client.infer("columns", {"x": X})
        assert (await client.stats())["buffers"]["live"] >= 2

    run(daemon.socket, work)


def test_cancelling_a_task_or_a_timeout_stops_the_work(service):
    async def work(client):
        task = asyncio.create_task(client.infer("counter", FOREVER))
        await asyncio.to_thread(service.wait_for_requests, 1)
        task.cancel()
        await asyncio.to_thread(service.wait_for_requests, 0)
        with pytest.raises(inferd.Error) as caught:
            await client.infer("counter", FOREVER, timeout=0.01)
        assert caught.value.code == "deadline_exceeded"

    run(service.socket, work)


def test_it_fails_fast_and_then_reconnects(service):
    async def work(client):
        calls = asyncio.gather(*(client.infer("counter", FOREVER) for _ in range(3)), return_exceptions=True)
        await asyncio.to_thread(service.wait_for_requests, 3)
        service.restart()
        assert [error.code for error in await calls] == ["unavailable"] * 3
        assert_array_equal((await client.infer("double", {"x": X}))["y"], 2 * X)
        service.restart()
        assert_array_equal((await client.infer("double", {"x": X}))["y"], 2 * X)

    run(service.socket, work)


def test_a_client_can_move_to_another_loop(daemon):
    client = inferd.AsyncClient(daemon.socket)
    for _ in range(2):
        assert_array_equal(asyncio.run(client.infer("double", {"x": X}))["y"], 2 * X)
    asyncio.run(client.close())
