"""What a durable task keeps in Airflow's state store, which every Viewer can read."""

import hashlib
import json
from unittest import mock

import pytest

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.models import digest
from jvmpods_api.pod.template import task_container
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.launch import durable
from jvmpods_coordinator.launch.client import ClusterAccess
from jvmpods_coordinator.launch.task import JvmTask
from tests.simulation.durable.airflow import Job, StateStore

REQUEST = Job().request(1)
PASSWORD = b"--password=letmein"
STOPPED = {"phase": "Failed"}


class Cluster:
    """Has at most one JvmTask, whose JVM has stopped by the third request after its release."""

    access = ClusterAccess()

    def __init__(self, server="https://one", body=None):
        self.server, self.body, self._to_come = server, body, []

    def request(self, method, path, body=None, *, timeout):
        if method == "POST":
            self.body = {**body, "metadata": {**body["metadata"], "uid": "uid"}}
        if self.body is None:
            raise ApiError(404, "not found")
        if method == "PATCH":
            self._to_come = [{}, {"phase": "Failed", "fencedUntil": "2030-01-01T00:00:00Z"}, STOPPED]
        if self._to_come:
            self.body["status"] = self._to_come.pop(0)
        return self.body

    def accepts(self, secret):
        return hashlib.sha256(secret.encode()).hexdigest() == self.body["spec"]["secretHash"]


@pytest.fixture
def cluster():
    return Cluster()


def start(cluster):
    task, store = JvmTask.named_for(REQUEST, cluster), StateStore()
    task.create(REQUEST, 60)
    durable.first_hold(task, REQUEST, durable.Try(store, 1, 2, True, PASSWORD))
    return store


def join(cluster, store, arguments=PASSWORD):
    return durable.join(REQUEST, cluster, durable.Try(store, 2, 2, True, arguments), mock.Mock())


def test_neither_the_entry_nor_the_jvm_task_has_the_secret_but_both_together_do(cluster):
    store = start(cluster)
    assert not any(map(cluster.accepts, json.dumps([store, cluster.body]).split('"')))
    assert cluster.accepts(join(cluster, store).task.secret)


def test_the_entry_alone_cannot_confirm_a_guess(cluster):
    store = start(cluster)
    stored = durable.stored_task(store)
    this_try = durable.Try(store, 2, 2, True, PASSWORD)
    assert durable.why_not_joinable(stored, stored.secret, REQUEST, this_try)
    assert not set(stored.digests.values()) & set(durable.stored_task(start(Cluster())).digests.values())


@pytest.mark.parametrize(("arguments", "joins"), [(PASSWORD, True), (b"other", False)])
def test_an_entry_of_the_last_release_has_the_secret_itself(cluster, arguments, joins):
    store, recipe = start(cluster), REQUEST.recipe
    cluster.body["metadata"]["annotations"] = {}
    digests = {
        "JARs": digest([jar.dump() for jar in recipe.jars]),
        "image": digest(task_container(recipe.template)["image"]),
        "arguments": digest("whole", PASSWORD.hex()),
        "pod settings": recipe.key,
    }
    store["jvmpods.task"] |= {"secret": "whole", "digests": digests}
    hold = join(cluster, store, arguments)
    assert (hold and hold.task.secret) == ("whole" if joins else None)


def join_through(client, store, *earlier, max_tries=2, log=None):
    clients = [lambda each=each: each for each in earlier]
    this_try = durable.Try(store, 2, max_tries, True, PASSWORD, earlier_clients=lambda: clients)
    return durable.join(REQUEST, client, this_try, log or mock.Mock())


def test_another_address_of_the_same_cluster_joins(cluster):
    store = start(cluster)
    assert join_through(Cluster("https://alias", cluster.body), store)


def test_a_try_in_another_cluster_waits_until_it_has_stopped_the_earlier_jvm(cluster):
    store = start(cluster)
    assert join_through(Cluster("https://two"), store, cluster) is None
    assert cluster.body["status"] == STOPPED
    # No later try needs the first cluster.
    assert join_through(Cluster("https://two"), store) is None


def test_one_that_cannot_reach_it_starts_only_after_a_clear_and_says_so(cluster):
    store, other, log = start(cluster), Cluster("https://two"), mock.Mock()
    with pytest.raises(LaunchError, match=r"EarlierTryRunning.*JvmTask one/job.*clear the task"):
        join_through(other, store, other)
    assert join_through(other, store, max_tries=3, log=log) is None
    assert "may still run" in str(log.warning.call_args)
