"""What a durable task keeps in Airflow's state store, which every Viewer can read."""

import hashlib
import json
from unittest import mock

import pytest

from jvmpods_api.models import digest
from jvmpods_api.pod.template import task_container
from jvmpods_coordinator.launch import durable
from jvmpods_coordinator.launch.client import ClusterAccess
from jvmpods_coordinator.launch.task import JvmTask
from tests.simulation.durable.airflow import Job, StateStore

REQUEST = Job().request(1)
PASSWORD = b"--password=letmein"


class Cluster:
    """Has one JvmTask."""

    access, server = ClusterAccess(), "https://one"

    def request(self, method, path, body=None, *, timeout):
        if method == "POST":
            self.body = {**body, "metadata": {**body["metadata"], "uid": "uid"}}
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
