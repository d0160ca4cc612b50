"""The sidecar's `Files` and the real entrypoint. Under root they run as two users, as in a real pod."""

import contextlib
import hashlib
import io
import os
import stat
import tarfile
import tempfile
import time
import tracemalloc
from pathlib import Path

import pytest

from devenv.tools import busybox
from jvmpods_link.protocol.constants import Cause
from jvmpods_link.sidecar import trees
from jvmpods_link.sidecar.entrypoint import Entrypoint
from jvmpods_link.sidecar.fifos import make_fifo
from jvmpods_link.sidecar.jars import FIXED_TIME
from jvmpods_link.sidecar.preparation import NotPrepared
from jvmpods_link.sidecar.waiting import Steps
from jvmpods_link.transport.poller import Poller
from tests.unit.task_container import TaskContainer, as_pid_1

IS_ROOT = os.geteuid() == 0
JOB, SIDECAR = (1234, 65532) if IS_ROOT else (os.geteuid(),) * 2
AS_THE_JOB = ["/usr/bin/setpriv", f"--reuid={JOB}", f"--regid={JOB}", "--clear-groups"] if IS_ROOT else []
LONG = "/".join(["grün 日本 $(x) 'y'\n"] * 12)


def entry(name, data=b"", mode=0o644, **fields):
    header = tarfile.TarInfo(name)
    header.size, header.mode, header.uid = len(data), mode, 4321
    for field, value in fields.items():
        setattr(header, field, value)
    return header, io.BytesIO(data)


def folder(name, mode=0o755):
    return entry(name, mode=mode, type=tarfile.DIRTYPE)


def link(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=target)


def facts(path):
    found = path.lstat()
    return found.st_uid, stat.S_IMODE(found.st_mode)


class Pod:
    """`mount` is an emptyDir of the task container."""

    def __init__(self, root, stack):
        self.root, self.run, self.mount = root, root / "run", root / "the mount"
        for made in (self.run, self.mount):
            made.mkdir()
            made.chmod(0o777)
        self._stack, self._settings, self._cache = stack, {"trees": [], "contents": []}, {}
        self.container = stack.enter_context(TaskContainer(self.run))

    def tree(self, name, *entries, **settings):
        with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
            for each in entries:
                archive.addfile(*each)
        self._cache[sha256 := hashlib.sha256(data.getvalue()).hexdigest()] = data.getvalue()
        usual = {"isFile": False, "mount": str(self.mount), "readOnly": False}
        self._settings["trees"].append(
            {"path": str(self.mount / name), "sha256": sha256, **usual, **settings}
        )

    def content(self, name, mount=None):
        mount = str(mount or self.mount)
        self._settings["contents"].append(
            {"path": str(self.mount / name), "mount": mount, "sidecarMount": mount}
        )

    def single_file(self, name):
        """As the init container and the kubelet leave it: the job's own, in a folder that is not."""
        (path := self.root / name).touch(0o644)
        os.chown(path, JOB, -1)
        return path

    def fetch_all(self, downloads, address):
        for download in downloads:
            Path(download.path).write_bytes(self._cache[download.sha256])

    def fetch(self):
        with self.as_the_sidecar():
            for name in ("stdout", "stderr"):
                self._stack.callback(os.close, make_fifo(f"{self.run}/{name}", os.O_RDONLY))
            self.entrypoint = Entrypoint(str(self.run))
            self.files = trees.Files(self._settings, self.entrypoint, str(self.run))
            self.files.fetch(None)

    def place(self, sandbox=AS_THE_JOB):
        self.fetch()
        self.container.start_entrypoint([], sandbox=sandbox)
        self.finish(self.files.place())

    def finish(self, coroutine):
        steps, deadline = Steps(coroutine), time.monotonic() + 60
        with contextlib.closing(Poller()) as poller, self.as_the_sidecar():
            steps.advance()
            while not steps.done:
                assert time.monotonic() < deadline
                self.entrypoint.watch(poller)
                poller.wait(0.2)
                steps.advance()

    def job_runs(self, script):
        async def run():
            reply = await self.entrypoint.ask(
                "/bin/sh", "-c", f'cd "$0" && {script} && echo done', str(self.mount)
            )
            assert reply == b"done\n"

        self.finish(run())

    @contextlib.contextmanager
    def as_the_sidecar(self):
        user, mask = os.geteuid(), os.umask(0)
        os.seteuid(SIDECAR)
        try:
            yield
        finally:
            os.seteuid(user)
            os.umask(mask)


@pytest.fixture
def pod(monkeypatch):
    # Not pytest's folder, which no other user may enter.
    with tempfile.TemporaryDirectory() as root, contextlib.ExitStack() as stack:
        os.chmod(root, 0o755)
        made = Pod(Path(root), stack)
        if found := busybox():
            (made.root / "busybox").write_bytes(found.read_bytes())
        monkeypatch.setattr(trees, "BUSYBOX", str(made.root / "busybox"))
        monkeypatch.setattr(trees, "fetch_all", made.fetch_all)
        yield made


@pytest.fixture(params=["our BusyBox", "the image's tools"])
def any_tools(request, pod):
    """The second is for a node that forbids programs on an emptyDir."""
    if request.param != "our BusyBox":
        (pod.root / "busybox").unlink(missing_ok=True)


@pytest.mark.usefixtures("any_tools")
def test_the_job_owns_its_files_with_their_names_and_modes_and_can_change_them(pod):
    not_utf8 = os.fsdecode(b"-\xff")
    pod.tree(
        "work",
        folder("keys", 0o700),
        entry("keys/id", b"secret", 0o600),
        folder("read-only", 0o555),
        entry("read-only/run", b"#!", 0o4555),
        folder("empty"),
        entry(LONG, b"long"),
        entry(not_utf8, b"bytes"),
        link("keys/far", f"../{LONG}"),
    )
    pod.tree("nothing")
    pod.place()
    work = pod.mount / "work"
    modes = {".": 0o755, "keys": 0o700, "keys/id": 0o600, "read-only/run": 0o755, "empty": 0o755, LONG: 0o644}
    assert {name: facts(work / name) for name in modes} == {name: (JOB, mode) for name, mode in modes.items()}
    assert [(work / name).read_bytes() for name in ("keys/far", not_utf8)] == [b"long", b"bytes"]
    assert (work / "keys/id").stat().st_mtime == FIXED_TIME
    assert not list(pod.run.glob("tree-*"))
    pod.job_runs("echo >>work/read-only/run && touch work/empty/a nothing/b && rm -r work")


@pytest.mark.usefixtures("any_tools")
def test_trees_are_laid_over_each_other_in_their_order(pod):
    pod.tree("", folder("a", 0o700), entry("a/kept", b"1"), entry("a/replaced", b"1"), link("a/link", "kept"))
    pod.tree("a", entry("replaced", b"2"), entry("link", b"2"))
    pod.tree("a/b/single", entry("file", b"3", 0o755), isFile=True)
    mounted = pod.single_file("mounted")
    inode = mounted.stat().st_ino
    pod.tree(mounted, entry("file", b"4", 0o600), isFile=True, mount=str(mounted))
    pod.place()
    found = {name: (pod.mount / "a" / name).read_text() for name in ("kept", "replaced", "link", "b/single")}
    assert found == {"kept": "1", "replaced": "2", "link": "2", "b/single": "3"}
    assert facts(pod.mount / "a") == (JOB, 0o700)
    assert (mounted.read_text(), facts(mounted), mounted.stat().st_ino) == ("4", (JOB, 0o600), inode)
    assert mounted.stat().st_mtime == FIXED_TIME


def test_what_lies_beside_sent_jars_is_the_sidecars_and_any_user_can_read_it(pod):
    pod.tree("", folder("conf", 0o700), entry("conf/a", b"a", 0o600), link("b", "conf/a"), readOnly=True)
    pod.place()
    assert [facts(pod.mount / name) for name in ("conf", "conf/a")] == [(SIDECAR, 0o755), (SIDECAR, 0o644)]
    assert ((pod.mount / "b").read_text(), (pod.mount / "b").stat().st_mtime) == ("a", FIXED_TIME)


@pytest.mark.usefixtures("any_tools")
def test_contents_are_private_replace_what_was_there_and_go_at_the_end(pod):
    pod.tree("w", folder("keys", 0o700), entry("run", b"old", 0o755), link("link", "run"), link("to", "keys"))
    names = ["w/keys/new/db", "w/run", "w/link", "w/to/behind", pod.single_file("mounted")]
    for name in names:
        pod.content(name, mount=name if name == names[-1] else None)
    pod.place()
    pod.finish(pod.files.write({index: f"pässword {index}\n" for index in range(len(names))}))
    paths = [pod.mount / name for name in names]
    assert [path.read_text() for path in paths] == [f"pässword {index}\n" for index in range(len(names))]
    assert [facts(path) for path in paths] == [(JOB, mode) for mode in (0o600, 0o700, 0o700, 0o600, 0o600)]
    pod.job_runs("sed -i s/0/edited/ w/keys/new/db && mv w/run w/moved")
    pod.finish(pod.files.remove_contents())
    assert not any(b"ssword" in path.read_bytes() for path in pod.mount.rglob("*") if path.is_file())
    assert not any(path.exists() and path.read_text() for path in paths)
    assert not paths[0].exists()


def test_contents_are_erased_after_the_task_container_has_been_killed(pod):
    pod.content("db")
    pod.place()
    pod.finish(pod.files.write({0: "password"}))
    pod.container.close()
    with pod.as_the_sidecar():
        pod.files.erase_contents()
    assert (pod.mount / "db").read_text() == ""


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize(
    ("entries", "words"),
    [
        (lambda: [entry("../outside")], "leaves its folder"),
        (lambda: [entry("/outside")], "leaves its folder"),
        (lambda: [link("a", "..")], "leaves its folder"),
        (lambda: [link("a", "/tmp")], "leaves its folder"),
        (lambda: [link("a", "."), link("b", "a/.."), entry("b/outside")], "both a link and a folder"),
        (lambda: [link("a", "."), folder("a")], "both a link and a folder"),
        (lambda: [entry("a/b"), entry("a")], "both a folder and a file"),
        (lambda: [entry(".")], "both a folder and a file"),
        (lambda: [entry("a", type=tarfile.LNKTYPE, linkname="../../run/control")], "no folder, regular file"),
        (lambda: [entry("a", type=tarfile.FIFOTYPE)], "no folder, regular file"),
    ],
)
def test_an_archive_that_is_not_a_tree_is_refused_and_leaves_nothing_outside(pod, entries, words, read_only):
    pod.tree("w", *entries(), readOnly=read_only)
    with pytest.raises(NotPrepared, match=words) as raised:
        pod.fetch()
    assert raised.value.cause is Cause.FILES_REFUSED
    assert {path.name for path in pod.mount.iterdir()} <= {"w"}


@pytest.mark.parametrize(("name", "words"), [("w/a", "a is a folder"), ("w/a/b/c", "b is a file")])
def test_a_content_path_that_clashes_with_a_tree_is_refused(pod, name, words):
    pod.tree("w", entry("a/b"))
    pod.content(name)
    with pytest.raises(NotPrepared, match=words):
        pod.fetch()


def test_a_folder_that_the_job_may_not_write_to_is_not_taken_for_a_full_disk(pod):
    (pod.mount / "bin").mkdir(0o555)
    pod.tree("", entry("bin/run"))
    with pytest.raises(NotPrepared, match=r"bin/run.*another user's") as raised:
        pod.place()
    assert raised.value.cause is Cause.FILES_REFUSED


def test_a_disk_that_fills_while_the_sidecar_writes_is_named(pod):
    pod.tree("w", entry("a", bytes(2**20)))
    (pod.run / "tree-0.tar").symlink_to("/dev/full")
    with pytest.raises(NotPrepared, match="the mount/w: No space left on device") as raised:
        pod.fetch()
    assert raised.value.cause is Cause.JAR_TRANSFER


def test_a_disk_that_fills_while_the_task_container_unpacks_is_named(pod):
    pod.tree("w", entry("a", bytes(2**20)))
    with pytest.raises(NotPrepared, match=r"the mount/w: .*(No space left|Wrote only)") as raised:
        pod.place(as_pid_1("--size", "65536", "--tmpfs", pod.mount))
    assert raised.value.cause is Cause.JAR_TRANSFER


def test_the_sidecars_memory_holds_neither_a_large_file_nor_the_headers_of_many(pod):
    pod.tree("w", entry("large", bytes(16 * 2**20)), *(entry(f"{number}") for number in range(4000)))
    tracemalloc.start()
    try:
        pod.fetch()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * 2**20
