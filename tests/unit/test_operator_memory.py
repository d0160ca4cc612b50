"""What keeps the operator small with thousands of tasks: shared recipes, and lists without bodies."""

import asyncio
import gc
import weakref

import pytest

from devenv.jvm_tasks import manifest
from jvmpods_operator.kube.cache import Cache
from jvmpods_operator.kube.watch import Watcher
from jvmpods_operator.objects import Task
from tests.unit.test_cache import body


def task(uid, version=1, spec=None, **fields):
    return {**manifest(spec, **fields), **body(uid, version)}


def test_only_equal_recipes_are_shared_and_only_while_a_task_has_them():
    first, same, other = (Task(task("a", spec={"priority": number})) for number in (1, 1, True))
    assert first.spec.pod is same.spec.pod
    assert other.spec.pod.template["spec"]["priority"] is True
    recipe = weakref.ref(first.spec.pod)
    del first, same
    gc.collect()
    assert recipe() is None


def test_a_known_recipe_excuses_no_fault_in_the_rest_of_a_spec():
    valid, faulty = Task(task("a")), Task(task("b", purpose="Other"))
    assert valid.spec
    assert (faulty.spec, faulty.fault.partition(":")[0]) == (None, "purpose")


class ApiServer:
    """A double for the operator's client, which has only JvmTasks."""

    def __init__(self, *tasks):
        self.tasks, self.whole_lists = tasks, 0

    async def list_metadata(self, path, **query):
        return self._page(path, [{"metadata": each["metadata"]} for each in self.tasks])

    async def request(self, method, path, body, **query):
        self.whole_lists += path.endswith("jvmtasks")
        return self._page(path, self.tasks)

    def _page(self, path, items):
        return {"metadata": {"resourceVersion": "9"}, "items": items if path.endswith("jvmtasks") else []}


@pytest.mark.parametrize(
    ("later", "read_whole"),
    [({"a": 1, "b": 1}, False), ({"a": 1}, False), ({"a": 1, "b": 2}, True), ({"a": 1, "c": 3}, True)],
)
def test_a_list_mends_the_cache_and_reads_bodies_only_if_a_watch_has_missed_one(later, read_whole):
    cache, api = Cache(), ApiServer(task("a"), task("b"))
    watcher = Watcher(cache, api, None, ["ns"])
    asyncio.run(watcher.list_all())
    api.tasks = [task(*each) for each in later.items()]
    asyncio.run(watcher.list_all())
    assert {each.uid: int(each.version) for each in cache.tasks if each.spec} == later
    assert api.whole_lists == 1 + read_whole
