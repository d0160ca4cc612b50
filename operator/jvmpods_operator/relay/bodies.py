"""Streams the cache's files out of requests and into responses."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator
from typing import BinaryIO

import structlog
from aiohttp import web

from jvmpods_operator.objects import Pod
from jvmpods_operator.relay.jar_files import JarFiles

log = structlog.get_logger()

_UPLOAD_STALL = 30.0


async def chunks(request: web.Request) -> AsyncIterator[bytes]:
    while True:
        async with asyncio.timeout(_UPLOAD_STALL):
            chunk = await request.content.readany()
        if not chunk:
            return
        yield chunk


async def send_file(
    request: web.Request, pod: Pod, files: JarFiles, file: BinaryIO, headers: dict[str, str] | None = None
) -> web.StreamResponse:
    """Closes the file."""
    response = web.StreamResponse(headers=headers)
    try:
        response.content_length = os.fstat(file.fileno()).st_size
        await response.prepare(request)
        async for block in files.read(file):
            await response.write(block)
    except OSError as error:
        # The sidecar sees the connection end, and asks again.
        response.force_close()
        log.warning("A download broke off", subject=str(pod), path=request.path, error=repr(error))
    finally:
        files.close(file)
    return response
