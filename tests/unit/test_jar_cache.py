"""Who is asked for which JAR, and what the cache keeps. Real files, on a fast-forwarded loop."""

import asyncio
import hashlib
import os
import shutil
import threading
from types import SimpleNamespace

import pytest

from jvmpods_operator.observability import metrics
from jvmpods_operator.relay import jar_files
from jvmpods_operator.relay.jar_cache import CacheFull, JarCache
from jvmpods_operator.relay.jar_files import CorruptUpload
from tests.unit.fast_forward import fast_forwarded

SIZE = 1000


def content(name):
    return name.encode() * SIZE


def digest(name):
    return hashlib.sha256(content(name)).hexdigest()


def recipe(names):
    return SimpleNamespace(sent=[SimpleNamespace(sha256=digest(name)) for name in names])


async def chunks(*parts, pause=0):
    for part in parts:
        await asyncio.sleep(pause)
        yield part


class Worker:
    """A double of a worker's `Connection`, whose task has a JAR for each letter of `names`."""

    def __init__(self, cache, names, namespace="ns"):
        self.uid, self.closed = object(), False
        self._cache, self._names, self._namespace = cache, names, namespace

    def asked(self):
        digests = self._cache.assign(self._namespace, recipe(self._names), self)
        return "".join(name for name in self._names if digest(name) in digests)

    async def send(self, names):
        for name in names:
            await self.stream(name, chunks(content(name)))

    async def stream(self, name, parts, size=SIZE):
        await self._cache.add(self._namespace, digest(name), size, parts, self.uid)


async def download(cache, name, ask=lambda: None):
    if (file := await cache.open("ns", digest(name), 20, ask)) is None:
        return None
    with file:
        return b"".join([block async for block in cache.files.read(file)])


def held(cache):
    return "".join(name for name in "abcd" if not cache.missing("ns", recipe(name)))


async def files_on_disk(cache, folder):
    """A read waits for the removals before it."""
    await download(cache, held(cache)[0])
    return len(list((folder / "jars").iterdir()))


@pytest.fixture
def cache(tmp_path):
    return JarCache(tmp_path, 2 * SIZE)


@pytest.mark.parametrize(
    ("first_does", "seconds", "second_is_asked"),
    [
        ("nothing", 9, False),
        ("nothing", 11, True),
        ("hangs up", 0, True),
        ("trickles", 11, True),
        ("sends steadily", 50, False),
    ],
)
@fast_forwarded
async def test_a_second_worker_is_asked_only_if_the_first_fails_to_send(
    tmp_path, first_does, seconds, second_is_asked
):
    cache = JarCache(tmp_path, 2**30)
    first, second = Worker(cache, "ab"), Worker(cache, "bc")
    assert (first.asked(), second.asked()) == ("ab", "c")
    first.closed = first_does == "hangs up"
    rate = {"trickles": 100, "sends steadily": 110_000}.get(first_does, 0)
    sending = asyncio.create_task(first.stream("a", chunks(*[bytes(rate)] * 60, pause=1), 2**29))
    for _ in range(seconds):
        await asyncio.sleep(1)
        first.asked()
    assert second.asked() == ("bc" if second_is_asked else "c")
    sending.cancel()


@fast_forwarded
async def test_a_jar_is_asked_for_until_it_is_there_and_once_in_each_namespace(cache):
    worker = Worker(cache, "ab")
    assert [worker.asked(), worker.asked()] == ["ab", "ab"]
    await worker.send("a")
    assert [worker.asked(), Worker(cache, "a").asked(), Worker(cache, "a", "other").asked()] == ["b", "", "a"]


@fast_forwarded
async def test_waiting_tasks_that_overflow_the_cache_upload_again_only_for_a_waiting_pod(cache):
    workers, sent = [Worker(cache, "ab"), Worker(cache, "cd")], ""
    for worker in workers * 30:
        sent += (names := worker.asked())
        await worker.send(names)
        await asyncio.sleep(1)
    assert (sent, held(cache)) == ("abcd", "cd")

    asked = []
    pod = asyncio.create_task(download(cache, "b", lambda: asked.append(workers[0].asked())))
    await asyncio.sleep(0)
    assert asked == ["b"]
    await workers[0].send("b")
    assert await pod == content("b")


@pytest.mark.parametrize(("sent", "used", "kept"), [("ab", "", "bc"), ("ab", "a", "ac"), ("aa", "", "ac")])
@fast_forwarded
async def test_the_least_recently_used_jar_makes_room(cache, tmp_path, sent, used, kept):
    worker = Worker(cache, "abc")
    await worker.send(sent)
    for name in used:
        await download(cache, name)
    await worker.send("c")
    assert (held(cache), await files_on_disk(cache, tmp_path)) == (kept, 2)


@pytest.mark.parametrize(
    ("parts", "words"), [([content("b")], "SHA-256"), ([b"a"], "SHA-256"), ([content("a"), b"a"], "longer")]
)
@fast_forwarded
async def test_a_corrupt_upload_leaves_nothing_and_gives_its_room_back(cache, tmp_path, parts, words):
    worker = Worker(cache, "abc")
    with pytest.raises(CorruptUpload, match=words):
        await worker.stream("a", chunks(*parts))
    assert await download(cache, "a") is None
    await worker.send("bc")
    assert (held(cache), await files_on_disk(cache, tmp_path)) == ("bc", 2)


@fast_forwarded
async def test_uploads_under_way_count_against_the_capacity(cache):
    worker = Worker(cache, "abc")
    slow = asyncio.gather(*(worker.stream(name, chunks(content(name), pause=5)) for name in "ab"))
    await asyncio.sleep(1)
    with pytest.raises(CacheFull):
        await worker.send("c")
    await slow
    assert held(cache) == "ab"


@fast_forwarded
async def test_a_jar_that_vanished_from_the_disk_is_sent_again(cache, tmp_path):
    worker = Worker(cache, "a")
    await worker.send("a")
    shutil.rmtree(tmp_path / "jars")
    assert (await download(cache, "a"), worker.asked()) == (None, "a")
    await worker.send("a")
    assert await download(cache, "a") == content("a")


@fast_forwarded
async def test_an_earlier_containers_files_are_removed_off_the_event_loop(tmp_path, monkeypatch):
    (tmp_path / "jars").mkdir()
    (tmp_path / "jars/old").touch()
    threads, rmtree = [], shutil.rmtree
    monkeypatch.setattr(
        jar_files.shutil, "rmtree", lambda path: (threads.append(threading.current_thread()), rmtree(path))
    )
    cache = JarCache(tmp_path, SIZE)
    await Worker(cache, "a").send("a")
    assert await files_on_disk(cache, tmp_path) == 1
    assert threads[0] is not threading.current_thread()


@fast_forwarded
async def test_only_what_a_worker_sends_counts_as_an_upload(cache):
    def uploaded():
        return metrics.JAR_UPLOAD_BYTES.collect()[0].samples[0].value

    before = uploaded()
    await cache.add("ns", digest("a"), SIZE, chunks(content("a")))
    await Worker(cache, "b").send("b")
    assert (held(cache), uploaded() - before) == ("ab", SIZE)


@pytest.mark.parametrize("size", [0, 2**20, 2**21 + 1])
@fast_forwarded
async def test_a_jar_is_kept_whole_wherever_its_blocks_end(tmp_path, size):
    cache, data = JarCache(tmp_path, 2**30), os.urandom(size)
    parts, key = (
        (data[start : start + 2**18] for start in range(0, size, 2**18)),
        hashlib.sha256(data).hexdigest(),
    )
    await cache.add("ns", key, size, chunks(*parts))
    with await cache.open("ns", key, 1, None) as file:
        assert b"".join([block async for block in cache.files.read(file)]) == data
