"""Fifty clients polling with ETags, and the bare FastAPI route that they are compared with."""

import asyncio
import re
import time

import httpx
from fastapi import FastAPI

CLIENTS = 50
SECONDS = 4

baseline_app = FastAPI()


@baseline_app.get("/")
async def get_status() -> dict[str, str]:
    return {"status": "ok"}


def measure_poll_rate(port: int, paths: list[str], token: str) -> tuple[float, int]:
    """The rate of replies, and how many were errors. Raw sockets keep the client's cost small."""

    async def run_client(path: str, ready: asyncio.Barrier) -> list[int]:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        statuses, etag = [], b'"none"'

        async def send_request() -> None:
            nonlocal etag
            writer.write(
                b"GET %b HTTP/1.1\r\nHost: x\r\n"
                b"Authorization: Bearer %b\r\nIf-None-Match: %b\r\n\r\n"
                % (httpx.URL(path).raw_path, token.encode(), etag)
            )
            head = await reader.readuntil(b"\r\n\r\n")
            if length := re.search(rb"content-length: (\d+)", head):
                await reader.readexactly(int(length[1]))
            if etag_match := re.search(rb"etag: (\S+)", head):
                etag = etag_match[1]
            statuses.append(int(head[9:12]))

        await send_request()
        await ready.wait()
        end = time.perf_counter() + SECONDS
        while time.perf_counter() < end:
            await send_request()
        writer.close()
        return statuses[1:]

    async def run_clients() -> list[list[int]]:
        ready = asyncio.Barrier(CLIENTS)
        return await asyncio.gather(
            *(run_client(paths[n % len(paths)], ready) for n in range(CLIENTS))
        )

    statuses = [status for client in asyncio.run(run_clients()) for status in client]
    return len(statuses) / SECONDS, sum(status not in (200, 304) for status in statuses)
