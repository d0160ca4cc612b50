"""Real JVMs under the entrypoint, with no cluster: which OutOfMemoryError ends a try."""

import contextlib

import pytest

from devenv.java import compile_classes, write_jar
from devenv.rendered import task
from devenv.tools import java_home
from jvmpods_link.sidecar import memory_errors
from tests.unit.task_container import TaskContainer, job_input

PROGRAM = """import java.util.concurrent.*;
class Program {
  static Object[] held;
  static void fill() { while (true) held = new Object[] {held}; }
  static void allocate() { held = new Object[1 << 28]; }
  static void await(Runnable work) throws Exception {
    new Thread(work).start();
    new CountDownLatch(1).await();
  }
  static void handleBy(int code) {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
      System.out.println("own handler");
      if (code >= 0) System.exit(code);
    });
  }
  public static void main(String[] args) throws Exception {
    switch (System.getProperty("what")) {
      case "no heap left": System.out.close(); System.err.close(); await(Program::fill);
      case "no heap left in main": fill();
      case "thread": await(Program::allocate);
      case "direct": await(() -> java.nio.ByteBuffer.allocateDirect(1 << 30));
      case "cause": CompletableFuture.runAsync(Program::allocate).get(); break;
      case "own handler": handleBy(-1); await(Program::allocate);
      case "own handler exits": handleBy(0); allocate();
      case "own handler hangs":
        Thread.setDefaultUncaughtExceptionHandler((t, e) -> new Semaphore(0).acquireUninterruptibly());
        allocate();
      case "caught":
        try { allocate(); } catch (OutOfMemoryError error) { System.out.println(error); }
        System.exit(3);
      case "exit": System.out.println("Terminating due to java.lang.OutOfMemoryError"); System.exit(3);
      case "halt": Runtime.getRuntime().halt(3);
      case "other error": handleBy(7); await(() -> { throw new IllegalStateException(); });
    }
  }
}"""
EXIT_FLAG = "-XX:+ExitOnOutOfMemoryError"
OTHER_JAVAS = [pytest.param(11, marks=pytest.mark.slow), 17, pytest.param(25, marks=pytest.mark.slow)]
KINDS = ["job", "job in a new JVM", "SDK task"]


@pytest.fixture
def outcome(tmp_path):
    jar = write_jar(tmp_path / "program.jar", compile_classes(PROGRAM))

    def to_its_end(what, *flags, kind="job", java=21):
        container = stack.enter_context(TaskContainer(tmp_path))
        command = [java_home(java) / "bin/java", "-classpath", jar, "-Xmx16m", f"-Dwhat={what}", *flags]
        container.start([*command, "Program"], job=kind != "SDK task")
        if kind != "SDK task":
            container.jvm.channels.write(job_input(env={} if kind == "job" else {"A": "b"}))
        return container.finish(), container.jvm.heap_exhausted, container.output.decode()

    with contextlib.ExitStack() as stack:
        yield to_its_end


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("what", ["no heap left", "no heap left in main"])
def test_it_is_noticed_with_no_heap_and_no_output_left(outcome, what, kind):
    assert outcome(what, kind=kind)[:2] == (3, True)


@pytest.mark.parametrize("java", OTHER_JAVAS)
@pytest.mark.parametrize("kind", KINDS[:2])
def test_so_it_is_on_other_javas(outcome, kind, java):
    assert outcome("no heap left", kind=kind, java=java)[:2] == (3, True)


@pytest.mark.parametrize("what", ["thread", "direct", "cause"])
def test_any_kind_that_kills_a_thread_ends_the_jvm_with_its_stack_trace(outcome, what):
    code, exhausted, output = outcome(what)
    assert (code, exhausted) == (3, True)
    assert output.startswith("Exception in thread ")
    assert "\tat Program." in output


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("what", ["own handler", "own handler exits"])
def test_the_programs_own_default_handler_runs_and_cannot_hide_it(outcome, what, kind):
    assert outcome(what, kind=kind) == (3, True, "own handler\n")


def test_one_that_hangs_does_not_keep_the_jvm(outcome, monkeypatch):
    monkeypatch.setattr(memory_errors, "_HANDLER_TIME", 0.2)
    assert outcome("own handler hangs")[:2] == (3, True)


def test_that_handler_alone_decides_on_any_other_error(outcome):
    assert outcome("other error") == (7, False, "own handler\n")


@pytest.mark.parametrize("kind", KINDS)
def test_one_that_is_caught_is_the_programs_own_business(outcome, kind):
    assert outcome("caught", kind=kind) == (3, False, "java.lang.OutOfMemoryError: Java heap space\n")


@pytest.mark.parametrize("java", [21, *OTHER_JAVAS])
@pytest.mark.parametrize(("what", "exhausted"), [("caught", True), ("exit", False), ("halt", False)])
def test_the_exit_of_the_users_own_flag_is_told_from_the_programs(outcome, what, exhausted, java):
    assert outcome(what, EXIT_FLAG, kind="job in a new JVM", java=java)[:2] == (3, exhausted)


def test_a_heap_dump_is_written_first(outcome, tmp_path):
    assert outcome("thread", "-XX:+HeapDumpOnOutOfMemoryError")[:2] == (3, True)
    assert len(list(tmp_path.glob("*.hprof"))) == 1


def test_an_sdk_task_gets_the_flag_only_to_let_its_next_try_grow(render):
    limited = {"resources": {"limits": {"memory": "1Gi"}}}
    assert EXIT_FLAG not in task(render(limited))["args"]
    assert EXIT_FLAG in task(render({**limited, "oom_retry_memory": "4Gi"}))["args"]
