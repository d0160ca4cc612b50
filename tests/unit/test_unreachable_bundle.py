"""A try whose jvmpods.yaml may exist, but cannot be read, is retried and never runs without it."""

import builtins
import errno
import os

import pytest

from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.config import bundle_file
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.config.layering import MatchContext, resolve_config
from jvmpods_coordinator.files.placement import place_files


def failure(root):
    """SDK tasks, parses and jobs all get their settings this way."""
    with pytest.raises(LaunchError) as raised:
        place_files(resolve_config(Kwargs(image="java:21"), MatchContext(), bundle_root=root), None, ())
    return raised.value.diagnosis


def test_a_bundle_whose_folder_is_not_there(tmp_path):
    (tmp_path / "current").symlink_to("removed")
    assert failure(tmp_path / "absent").retryable
    assert failure(tmp_path / "current").retryable


def test_a_link_whose_file_is_not_there_yet(tmp_path):
    (tmp_path / "jvmpods.yaml").symlink_to("..data/jvmpods.yaml")
    assert failure(tmp_path).retryable


@pytest.mark.parametrize(
    ("module", "call", "name", "number"),
    [
        (os, "lstat", "jvmpods.yaml", errno.ESTALE),
        (os, "lstat", "jvmpods.yaml", errno.EACCES),
        (builtins, "open", "jvmpods.yaml", errno.EIO),
        (builtins, "open", "pod.yaml", errno.EIO),
        (os, "stat", "app.conf", errno.ESTALE),
        (os, "open", "app.conf", errno.ESTALE),
    ],
)
def test_a_volume_that_fails(tmp_path, monkeypatch, module, call, name, number):
    (tmp_path / "jvmpods.yaml").write_text("pod_template: pod.yaml\nfiles: [app.conf]")
    (tmp_path / "pod.yaml").write_text("spec: {}")
    (tmp_path / "app.conf").touch()
    real = getattr(module, call)

    def failing(path, *args, **kwargs):
        if str(path) == str(tmp_path / name):
            raise OSError(number, os.strerror(number), str(path))
        return real(path, *args, **kwargs)

    monkeypatch.setattr(module, call, failing)
    diagnosis = failure(tmp_path)
    assert diagnosis.retryable
    assert name in diagnosis.message
    assert os.strerror(number) in diagnosis.message


def test_a_folder_counts_as_the_bundle_once_it_has_the_dag(tmp_path):
    for dag_file, file in (("sales.py", "sales.py"), ("dags.zip/etl/sales.py", "dags.zip")):
        with pytest.raises(LaunchError, match=r"JarUnavailable.*does not have the Dag's file"):
            bundle_file.require_fetched(tmp_path, dag_file)
        (tmp_path / file).touch()
        bundle_file.require_fetched(tmp_path, dag_file)
