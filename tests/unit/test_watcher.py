"""The watches, against a double of the API server."""

import asyncio
import contextlib
import json
import ssl

from aiohttp import web

from jvmpods_api.kube.credentials import Credentials
from jvmpods_operator.kube.cache import Cache
from jvmpods_operator.kube.watch import Watcher

_RESOURCES = [
    {"name": "pods", "kind": "Pod", "namespaced": True},
    {"name": "events", "kind": "Event", "namespaced": True},
    {"name": "namespaces", "kind": "Namespace", "namespaced": False},
]
_DISCOVERY = {
    "/api": {"versions": ["v1"]},
    "/apis": {"groups": []},
    "/api/v1": {
        "resources": [
            {**kind, "singularName": "", "verbs": ["list", "watch", "patch"]} for kind in _RESOURCES
        ]
    },
}


class ApiServer:
    """A double. The watch of the pods in the namespace `a` sends whatever is put into `events`."""

    def __init__(self):
        self.events = asyncio.Queue()
        self.watches = 0

    async def handle(self, request):
        if request.path in _DISCOVERY:
            return web.json_response(_DISCOVERY[request.path])
        ours = request.path == "/api/v1/namespaces/a/pods"
        if "watch" not in request.query:
            return web.json_response({"metadata": {"resourceVersion": "1"}, "items": []})
        stream = web.StreamResponse()
        await stream.prepare(request)
        self.watches += 1
        event = await (self.events if ours else asyncio.Queue()).get()
        await stream.write(json.dumps(event).encode() + b"\n")
        return stream

    @contextlib.asynccontextmanager
    async def serving(self):
        runner = web.ServerRunner(web.Server(self.handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            async with asyncio.timeout(60):
                yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    def end_watch(self, code):
        self.events.put_nowait({"type": "ERROR", "object": {"code": code}})


async def until(holds):
    while not holds():
        await asyncio.sleep(0.01)


def test_the_watcher_restarts_only_the_watch_that_failed_and_leaks_no_task():
    async def scenario():
        api = ApiServer()
        async with api.serving() as url:
            credentials = Credentials(url, ssl.create_default_context(), "a", dict)
            watcher = Watcher(Cache(), None, credentials, ["a", "b"])
            watching = asyncio.create_task(watcher.keep_watching(lambda: None))
            await until(lambda: api.watches == 4)
            before = len(asyncio.all_tasks())
            api.end_watch(500)
            await until(lambda: api.watches > 4)
            await until(lambda: len(asyncio.all_tasks()) <= before)
            watching.cancel()
            await asyncio.wait([watching])
            return api.watches

    assert asyncio.run(scenario()) == 5
