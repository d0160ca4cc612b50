"""Which of the worker's files a pod gets, and where. Python's tarfile unpacks what would be uploaded."""

import hashlib
import io
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest

from devenv.rendered import template
from devenv.waiting import wait_for
from jvmpods_api.models import JobKind, Purpose
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.config.kwargs import Kwargs, PodKwargs, validate
from jvmpods_coordinator.config.layering import MatchContext, resolve_config
from jvmpods_coordinator.files import listing, pack
from jvmpods_coordinator.jars.describe import JavaCommand
from jvmpods_coordinator.jars.upload import Uploads
from jvmpods_coordinator.launch.request import build_request
from jvmpods_link.protocol.constants import WORK_DIR
from jvmpods_link.transport.poller import Poller


@pytest.fixture
def dags(tmp_path, monkeypatch):
    """The Dag's folder, in the bundle that is its parent."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "secret").write_text("outside")
    names = ("../shared/a.sql", "conf/app.conf", "conf/.hidden", "sql/1.sql", "sql/old/2.sql", "sql/notes")
    return write(tmp_path / "bundle/team", *names)


def write(folder, *names):
    for name in names:
        (path := Path(os.path.normpath(folder / name))).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.name)
    return folder


def request(dags, working_dir=None, contents=(), warn=print, **arguments):
    top = validate(PodKwargs, arguments)
    config = resolve_config(
        Kwargs(image="java:21"), MatchContext(), top, bundle_root=dags.parent, dag_folder=dags
    )
    command = JavaCommand(
        [], [], "", None, {}, job=JobKind.COMMAND, working_dir=working_dir, content_paths=tuple(contents)
    )
    return build_request(Purpose.TASK, "job", config, command, warn)


def archives(request):
    for tree in request.recipe.trees:
        data = b"".join(request.to_send[tree.sha256].blocks())
        assert (hashlib.sha256(data).hexdigest(), len(data)) == (tree.sha256, tree.size)
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            yield tree, archive


def in_pod(request):
    """Each file's text, by its path from the working folder if it is in that."""
    return {
        (tree.path if tree.is_file else f"{tree.path}/{member.name}").removeprefix(f"{WORK_DIR}/"): (
            archive.extractfile(member).read().decode()
        )
        for tree, archive in archives(request)
        for member in archive
        if member.isfile()
    }


def unpacked(request, folder):
    for _, archive in archives(request):
        archive.extractall(folder, filter="tar")
    return folder


def refusal(dags, **arguments):
    with pytest.raises(LaunchError) as raised:
        request(dags, **arguments)
    assert not raised.value.diagnosis.retryable
    return raised.value.diagnosis.message


@pytest.mark.parametrize(
    ("files", "paths"),
    [
        (["conf/", "./sql/1.sql", "conf/app.conf"], ["conf/.hidden", "conf/app.conf", "sql/1.sql"]),
        (["sql/*.sql", "c?nf/*"], ["conf/app.conf", "sql/1.sql"]),
        (["**/*.sql"], ["sql/1.sql", "sql/old/2.sql"]),
        (["sql/**", "*/.h*"], ["conf/.hidden", "sql/1.sql", "sql/notes", "sql/old/2.sql"]),
        ({"sql/old": "/flyway/sql", "conf/app.conf": "a/b"}, ["/flyway/sql/2.sql", "a/b"]),
        ({"sql/**/*.sql": "/db", "sql/notes": "/etc/app/"}, ["/db/1.sql", "/db/old/2.sql", "/etc/app/notes"]),
        ({"sql/old": ".", "sql/notes": ".", "../shared": "s"}, ["2.sql", "notes", "s/a.sql"]),
        ({"sql/old": "/db", "sql/notes": "/db/a/b"}, ["/db/2.sql", "/db/a/b"]),
    ],
    ids=str,
)
def test_lists_globs_and_maps_lead_to_their_paths(dags, files, paths):
    assert sorted(in_pod(request(dags, files=files))) == paths


def test_an_absolute_path_stays_and_may_be_outside_the_bundle(dags, tmp_path):
    found = request(dags, files=[tmp_path / "secret", f"{dags}/sql/*.sql", write(dags, "a[1]") / "a[1]"])
    assert in_pod(found) == {
        f"{tmp_path}/secret": "outside",
        f"{dags}/sql/1.sql": "1.sql",
        f"{dags}/a[1]": "a[1]",
    }
    assert found.recipe.working_dir is None


def test_an_entry_above_the_dag_is_above_the_working_folder(dags):
    found = request(dags, files=["../shared/*"], contents=["a"])
    assert list(in_pod(found)) == ["shared/a.sql"]
    assert (found.recipe.working_dir, found.recipe.content_paths) == (
        f"{WORK_DIR}/team",
        [f"{WORK_DIR}/team/a"],
    )


def test_bytes_names_modes_and_empty_folders_arrive_as_they_are(dags, tmp_path):
    modes = {"run me": 0o755, "данные 日本.p12": 0o600, "n" * 255: 0o644, os.fsdecode(b"caf\xe9"): 0o644}
    (dags / "dist/empty").mkdir(parents=True)
    for name, mode in modes.items():
        (dags / "dist" / name).write_bytes(os.urandom(300_001))
        (dags / "dist" / name).chmod(mode)
    there = unpacked(request(dags, files=["dist"]), tmp_path / "pod") / "dist"
    assert {name: (there / name).stat().st_mode & 0o777 for name in modes} == modes
    assert all((there / name).read_bytes() == (dags / "dist" / name).read_bytes() for name in modes)
    assert list((there / "empty").iterdir()) == []


def test_a_link_to_what_is_sent_stays_one_and_any_other_is_followed(dags, tmp_path):
    links = {"start": "sql/1.sql", "sql/whole": dags / "sql/old", "sql/old/up": "..", "sql/s": "../../shared"}
    for name, target in links.items():
        (dags / name).symlink_to(target)
    there = unpacked(request(dags, files=["sql", "start", "sql/**/1.sql"]), tmp_path / "pod")
    assert [os.readlink(there / name) for name in list(links)[:2]] == ["sql/1.sql", "old"]
    assert (there / "sql/old/up/old/up/notes").read_text() == "notes"
    assert not (there / "sql/s").is_symlink()
    assert (there / "sql/s/a.sql").read_text() == "a.sql"


def test_copies_by_git_sync_and_a_config_map_are_the_same_tree(dags, tmp_path):
    plain = request(dags, files=["."]).recipe
    shutil.copytree(dags, tmp_path / "git/.worktrees/abc", copy_function=shutil.copyfile)
    (tmp_path / "git/repo").symlink_to(".worktrees/abc")
    write(tmp_path / "git/repo", ".git", "sql/__pycache__/dag.pyc")
    shutil.copytree(dags, tmp_path / "map/dags/..2026_01_01.1")
    (tmp_path / "map/dags/..data").symlink_to("..2026_01_01.1")
    for name in ("conf", "sql"):
        (tmp_path / "map/dags" / name).symlink_to(f"..data/{name}")
    for copy in (tmp_path / "git/repo", tmp_path / "map/dags"):
        assert request(copy, files=["."]).recipe.key == plain.key
        assert list(in_pod(request(copy, files=["**/2.*"]))) == ["sql/old/2.sql"]


def test_an_unchanged_tree_is_not_read_again_and_a_change_is_never_missed(dags, monkeypatch):
    file, opened, real_open = dags / "conf/app.conf", [], os.open

    def key_after(text):
        times = file.stat()
        file.write_text(text)
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
        return request(dags, files=["conf"]).recipe.key

    assert len({key_after(f"{number:03}") for number in range(20)}) == 20
    later = time.time_ns() + 60 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    key = request(dags, files=["conf"]).recipe.key
    monkeypatch.setattr(os, "open", lambda path, *rest: opened.append(path) or real_open(path, *rest))
    assert (request(dags, files=["conf"]).recipe.key, opened) == (key, [])
    ticked = file.stat().st_ctime_ns
    while file.stat().st_ctime_ns == ticked:
        changed = key_after("new")
    assert changed != key


@pytest.mark.parametrize("change", ["longer", "shorter", "other", "removed"])
def test_a_file_that_changes_while_it_is_sent_is_an_error_that_is_retried(dags, change):
    (file := dags / "conf/large").write_bytes(bytes(2**20))
    os.utime(file, (1, 1))
    blocks = pack.pack({"": dags / "conf"}, "/conf", inside=None).blocks()
    if change == "removed":
        file.unlink()
    else:
        next(blocks)
        file.write_bytes(b"x" * {"longer": 2**21, "shorter": 1, "other": 2**20}[change])
    with pytest.raises(LaunchError, match="conf/large changed") as raised:
        list(blocks)
    assert raised.value.diagnosis.retryable


def test_that_error_ends_the_launch(dags):
    found, poller, (ours, theirs) = request(dags, files=["conf"]), Poller(), socket.socketpair()
    (dags / "conf/app.conf").write_text("a new deploy")
    uploads = Uploads(
        found.to_send, SimpleNamespace(host="relay", headers=dict, connect=lambda: ours), poller
    )
    uploads.ask(found.to_send)
    with theirs, pytest.raises(LaunchError, match=r"JarMismatch.*app\.conf changed"):
        wait_for(uploads.upload_problem, "the upload to end")
    poller.close()


def test_the_workers_locale_changes_no_name(dags):
    arguments = {"files": {"é/ü": "/ö/", "é/ü*": "/ä", "é": "ß"}, "contents": ["ß/ü"]}
    key = request(write(dags, "é/ü"), **arguments).recipe.key
    call = f"request(Path({str(dags)!r}), **{arguments!a}).recipe.key"
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONPATH": ":".join(sys.path)}
    script = f"from tests.unit.test_files import *; print({call})"
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True).strip() == key


def test_memory_does_not_grow_with_a_files_size(dags):
    with (dags / "large").open("wb") as file:
        file.truncate(32 * 2**20)
    tracemalloc.start()
    try:
        size = sum(map(len, pack.pack({"": dags / "large"}, "/large", inside=None).blocks()))
        assert size > 32 * 2**20 > 8 * tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("arguments", "start", "trees", "contents"),
    [
        ({"files": ["sql"], "working_dir": "sql/old", "contents": ["a"]}, "W/sql/old", ["W"], ["W/a"]),
        ({"contents": ["/etc/a", "b/c"], "working_dir": "b"}, "W/b", ["W"], ["/etc/a", "W/b/c"]),
        ({"contents": ["/etc/a"]}, None, [], ["/etc/a"]),
        ({"files": ["conf"], "contents": ["conf/app.conf"]}, "W", ["W"], ["W/conf/app.conf"]),
        ({"working_dir": "."}, "W", ["W"], []),
        ({"files": ["."], "working_dir": "/app/"}, "/app", ["/app/conf", "/app/sql"], []),
        (
            {"files": ["sql/*.sql"], "working_dir": "/tmp", "contents": ["a"]},
            "/tmp",
            ["/tmp/sql/1.sql"],
            ["/tmp/a"],
        ),
        ({"files": ["conf"], "pod_template": template(workingDir="/app")}, None, ["/app/conf"], []),
    ],
)
def test_the_working_folder(dags, arguments, start, trees, contents):
    recipe = request(dags, **arguments).recipe
    found = [recipe.working_dir, [tree.path for tree in recipe.trees], recipe.content_paths]
    assert str(found).replace(WORK_DIR, "W") == str([start, trees, contents])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"files": ["conf", "absent"]}, "Cannot read absent of `files`: No such file"),
        ({"files": ["sql/*.xml"]}, "sql/*.xml of `files` matches nothing"),
        ({"files": ["../../secret"]}, "leads outside the bundle"),
        ({"files": {"../../secret": "/a"}}, "leads outside the bundle"),
        ({"files": [""]}, "must be a path"),
        ({"files": {"conf": None}}, "must be a path"),
        ({"files": {"conf": "../conf"}}, "outside the pod's working folder"),
        *(
            ({"files": {"conf": path}}, path.lstrip("/"))
            for path in ("//jvmpods/work", "/jvmpods/jars/a", "/airflow/xcom", "/proc/a", "/")
        ),
        ({"contents": ["/jvmpods/run/a"]}, "jvmpods owns /jvmpods"),
        ({"working_dir": "/jvmpods/run"}, "jvmpods owns /jvmpods"),
        ({"files": {"conf": "/a", "sql": "/a/"}}, "would be at /a in the pod"),
        ({"files": {"conf": "a", "sql/notes": "a/app.conf"}}, "a/app.conf in the pod"),
        ({"files": {"sql/notes": "/a", "conf": "/a/b"}}, "would be at /a in the pod"),
        ({"files": ["sql/notes"], "contents": ["./sql/notes"]}, "sql/notes in the pod"),
        ({"files": ["sql"], "contents": ["sql/old"]}, "sql/old in the pod"),
        ({"files": ["sql"], "contents": ["sql/notes/a"]}, "sql/notes in the pod"),
        ({"contents": ["a", "./a"]}, "/a in the pod"),
        ({"contents": ["a/b", "a"]}, "/a in the pod"),
        ({"contents": map(str, range(201))}, "the limit is 200"),
        ({"files": ["sql"], "working_dir": "sq"}, "`files` bring no such folder"),
        ({"files": ["sql"], "working_dir": "sql/notes"}, "which is a file"),
    ],
)
def test_bad_input_is_refused_with_its_cause(dags, arguments, words):
    assert words in refusal(dags, **arguments)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("../../../secret", "leads outside the bundle"),
        ("../../..", "leads outside the bundle"),
        ("absent", "which does not exist"),
        ("odd", "Too many levels of symbolic links"),
        (None, "is a FIFO"),
    ],
)
@pytest.mark.parametrize("entry", ["conf", "conf/o*"])
def test_what_cannot_be_sent_is_named(dags, entry, target, words):
    os.symlink(target, dags / "conf/odd") if target else os.mkfifo(dags / "conf/odd")
    message = refusal(dags, files=[entry])
    assert "conf/odd" in message
    assert words in message


def test_a_path_through_a_link_cannot_leave_the_bundle(dags, tmp_path):
    (dags / "out").symlink_to(tmp_path)
    assert "leads outside the bundle" in refusal(dags, files=["out/secret"])


def test_files_past_a_limit_are_refused_unread(dags, monkeypatch):
    with (dags / "conf/large").open("wb") as file:
        file.truncate(2**40)
    assert "past their limit of 1 GiB" in refusal(dags, files=["conf"])
    write(dags / "many", *map(str, range(201)))
    assert "Name their folder instead" in refusal(dags, files={"many/*": "/many"})
    monkeypatch.setattr(listing, "MAX_COUNT", 202)
    request(dags, files=["many"])
    assert "limit of 202 files" in refusal(dags, files=["many", "sql"])
    assert "limit of 202 files" in refusal(dags, files={"many": "/many", "sql": "/sql"})


def test_a_pod_template_starts_from_the_dag(dags):
    (dags / "pod.yaml").write_text("spec: {nodeSelector: {disk: ssd}}")
    assert request(dags, pod_template="pod.yaml").recipe.template["spec"]["nodeSelector"] == {"disk": "ssd"}


def test_the_administrators_paths_on_the_worker_are_absolute():
    for given in ({"files": ["a"]}, {"overrides": [{"match": {}, "files": {"a": "/a"}}]}):
        with pytest.raises(LaunchError, match="'a' must be an absolute path"):
            validate(Kwargs, given)


def test_a_commands_heap_is_a_share_unless_an_options_file_has_one(dags):
    limited = {"resources": {"limits": {"memory": "1Gi"}}, "files": ["conf"]}
    assert request(dags, **limited).recipe.jvm_args == ["-XX:MaxRAMPercentage=70"]
    (dags / "conf/options").write_text("-Xmx100m @conf/options")
    assert request(dags, **limited, jvm_args=["@conf/options"]).recipe.jvm_args == ["@conf/options"]


def warned(dags, words, **arguments):
    warnings = []
    found = request(dags, **arguments)
    found.warn_of_worker_paths([word.format(dags=dags) for word in words], warnings.append)
    assert all("`files`" in warning for warning in warnings)
    return [warning.split(" names ")[1].split(",")[0].replace(str(dags), "{dags}") for warning in warnings]


@pytest.mark.parametrize(
    ("words", "path"),
    [
        (["loader.path={dags}/conf"], "{dags}/conf"),
        (["loader.path=lib,conf"], "conf"),
        (["--input-dir", "sql"], "sql"),
        (["-locations=filesystem:sql"], "sql"),
        (["--x=optional:file:./conf/"], "conf"),
        (["a=file://{dags}/sql/notes"], "{dags}/sql/notes"),
        (["-javaagent:my files/a.jar=x=1"], "my files/a.jar"),
        (["-cp", "/app/a.jar:sql/*"], "sql"),
        (["-c", "cat '../shared/a.sql' | wc"], "../shared/a.sql"),
        (["dag.py", "dag.py"], "dag.py"),
    ],
)
def test_a_path_that_only_the_worker_has_is_warned_of(dags, words, path):
    write(dags, "my files/a.jar", "dag.py")
    assert warned(dags, words) == [path]
    assert warned(dags, words, files=[path.format(dags=dags)]) == []


def test_so_is_one_that_is_sent_elsewhere_or_whose_neighbour_is(dags):
    words = ["{dags}/sql/1.sql", "sql/notes", "sql/1.sql", "conf/app.conf"]
    assert warned(dags, words, files=["sql/1.sql"], contents=["conf/app.conf"]) == words[:2]


def test_other_words_raise_no_alarm(dags):
    (dags / "out").mkdir()
    words = [
        "sql",
        "--mode",
        "conf",
        "sql=1",
        "table=sql",
        ".",
        "/",
        "/tmp",
        "/bin/sh",
        "/dev/null",
        "",
        "x" * 5000,
    ]
    words += [
        "--dir=out",
        "https:/{dags}/conf",
        "classpath:sql/1.sql",
        "absent/a.txt",
        "{dags}/conf/app.conf",
    ]
    mounted = template(volumeMounts=[{"name": "conf", "mountPath": f"{dags}/conf"}])
    assert warned(dags, words, pod_template=mounted) == []
