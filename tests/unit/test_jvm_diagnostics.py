"""Real JVMs under the entrypoint, with no cluster: thread dumps and the peak heap."""

import contextlib
import json
from unittest.mock import Mock

import pytest

from devenv.java import compile_classes, write_jar
from devenv.tools import java_home
from jvmpods_link.protocol.constants import MAX_DUMP_SIZE
from jvmpods_link.protocol.messages import MAX_FRAME, Channel, encode
from jvmpods_link.sidecar.dump_filter import DumpFilter
from jvmpods_link.sidecar.thread_dumps import ThreadDumps
from tests.unit.task_container import USUAL, TaskContainer

PROGRAM = """class Program {
  static byte[] held;
  public static void main(String[] args) throws Exception {
    if (System.getProperty("what").equals("hold")) {
      held = new byte[40 << 20];
      held = null;
      System.gc();
    } else if (System.getProperty("what").equals("keep")) {
      held = new byte[10 << 20];
    } else {
      var lock = new java.util.concurrent.locks.ReentrantLock();
      var other = new Thread(() -> { lock.lock(); synchronized (args) {} }, "gr\\u00fcn");
      synchronized (args) {
        other.start();
        while (other.getState() != Thread.State.BLOCKED) Thread.yield();
        var main = Thread.currentThread();
        new Thread(() -> {
          while (main.getState() != Thread.State.WAITING) Thread.yield();
          System.out.println("stuck");
        }).start();
        lock.lock();
      }
    }
  }
}"""
JAVAS = [11, 17, 21, 25]
START = b"Full thread dump OpenJDK 64-Bit Server VM (21+35 mixed mode, sharing):\n"


class Container(TaskContainer):
    def dump(self):
        self.until(lambda: b"stuck" in self.output)
        self.dumps.request("a")
        self.until(lambda: self.reports)
        return (
            "".join(report.get("part") or report["error"] for report in self.reports)
            .encode("latin-1")
            .decode()
        )


@pytest.fixture
def start(tmp_path):
    jar = write_jar(tmp_path / "program.jar", compile_classes(PROGRAM))

    def run(what, *flags, java=21, shell="dash", wrapper=()):
        container = stack.enter_context(Container(tmp_path, shell))
        program = java_home(java) / "bin/java" if isinstance(java, int) else java
        command = [*wrapper, program, "-classpath", jar, "-Xmx128m", f"-Dwhat={what}", *flags, "Program"]
        return container.start(command, USUAL, wrapperWords=len(wrapper))

    with contextlib.ExitStack() as stack:
        yield run


@pytest.mark.parametrize(
    ("java", "shell"), list(zip(JAVAS, ["dash", "bash", "busybox", "dash"], strict=True))
)
def test_a_dump_has_each_line_of_the_threads_and_their_deadlock(start, java, shell):
    container = start("deadlock", java=java, shell=shell)
    lines = container.dump().splitlines()
    printed = container.output.decode().partition("\nHeap\n")[0].splitlines()
    wanted = [line for line in printed if line.startswith(('"', "\t", "  ", "Found"))]
    assert {"Found 1 deadlock.", '"grün":'} <= set(lines)
    of_the_compiler = ("   No compile task", "   Compiling:")
    assert [line for line in wanted if line not in lines and not line.startswith(of_the_compiler)] == []


@pytest.mark.parametrize("shell", ["dash", "bash", "busybox"])
def test_the_jvm_below_a_wrapper_gets_the_signal_and_the_wrapper_does_not(start, shell):
    wrapper = [
        "/usr/bin/perl",
        "-e",
        '$SIG{QUIT} = sub { syswrite STDOUT, "QUIT" }; fork or exec @ARGV; wait',
    ]
    container = start("deadlock", shell=shell, wrapper=wrapper)
    assert "\tat Program.main(" in container.dump()
    assert b"QUIT" not in container.output


def test_a_jvm_with_xrs_is_left_alone_and_a_stop_does_not_wait_for_it(start):
    container, stops = start("deadlock", "-Xrs"), []
    assert "-Xrs" in container.dump()
    for _ in range(2):
        container.dumps.before_stop(lambda: stops.append(container.jvm.dump_refused))
        container.until(lambda: stops)
    assert (stops, container.jvm.ended) == ([True], False)


def test_nothing_that_the_task_prints_passes_for_a_part_of_the_dump():
    thread = b'"main" #1 prio=5 os_prio=0 tid=0x01 nid=0x2 runnable  [0x03]\n'
    state = b"   java.lang.Thread.State: RUNNABLE\n"
    own = b'secret\n"secret":\n"secret" is set\n\tat secret\n\t- locked secret\n  which is held by "secret"\n'
    stream = own + b"secret" + START + own + thread + state + b'"secret' + thread + state
    dump = DumpFilter()
    for byte in stream + b"JNI global refs: 1\n" + own + b"Heap\n":
        dump.add(bytes([byte]))
    unnamed = b"\n[For this thread's name, see the task log.]\n"
    assert (dump.complete, dump.text) == (True, START + b"\n" + thread + state + unnamed + state)


def test_a_huge_dump_is_cut_and_sent_in_frames_that_fit():
    frames = []
    dumps = ThreadDumps(Mock(dump_refused=False), lambda report: frames.append(encode(report)))
    dumps.request("a")
    lines = f"\tat a.{'é' * 2000}(A.java:1)\n".encode() * 2000
    dumps.take(Channel.STDOUT, START + lines + b"JNI global refs: 1\nHeap\n")
    dumps.advance()
    text = "".join(json.loads(frame[1:])["part"] for frame in frames)
    assert max(map(len, frames)) <= MAX_FRAME
    assert MAX_DUMP_SIZE - 5000 < len(text) <= MAX_DUMP_SIZE
    assert text.endswith("The task log has all of it.]\n")


@pytest.mark.parametrize(
    ("java", "collector"),
    [
        (11, "Serial"),
        (11, "G1"),
        (17, "Parallel"),
        (17, "Z"),
        (21, "Shenandoah"),
        (25, "Serial"),
        (25, "G1"),
        (25, "Z"),
    ],
)
@pytest.mark.parametrize(("what", "mib"), [("hold", 40), ("keep", 10)])
def test_the_peak_heap_is_seen_before_a_collection_or_at_the_exit(start, java, collector, what, mib):
    container = start(what, f"-XX:+Use{collector}GC", java=java)
    assert (container.finish(), container.output) == (0, b"")
    usage = container.jvm.usage.totals()
    assert mib <= usage["heapPeak"] / 2**20 <= mib + 16
    assert usage["heapAtExit"] / 2**20 < 26


@pytest.mark.parametrize("files", [[], ["modules", "j9vm/libjvm.so"]], ids=["Java 8", "OpenJ9"])
def test_a_jvm_that_has_no_unified_logging_gets_no_flag_for_it(start, tmp_path, files):
    # A script that prints its arguments, in the layout of such a JVM.
    for name in ["../bin/java", *files]:
        path = (tmp_path / "jre/lib" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('#!/bin/sh\necho "$@"')
        path.chmod(0o755)
    container = start("keep", java=tmp_path / "jre/bin/java")
    container.finish()
    assert b"-classpath" in container.output
    assert b"-Xlog" not in container.output
