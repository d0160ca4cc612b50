"""Airflow's context in a job, as BashOperator's programs have it."""

from devenv.java import compile_classes, write_jar
from tests.jobs.conftest import MAIN

AGENT = """class Agent {
  public static void premain(String none) throws Exception {
    new java.io.File("/tmp").toPath().resolve("boot-" + System.nanoTime()).toFile().createNewFile();
  }
}
class Boots {
  public static void main(String[] args) {
    System.out.println(new java.io.File("/tmp").list((folder, name) -> name.startsWith("boot-")).length);
    System.out.print(System.getProperty("airflow.ctx.dag_id"));
    System.out.println(System.getProperty("airflow.ctx.try_number"));
  }
}"""


def test_a_main_gets_properties_and_keeps_its_booted_jvm_even_with_an_agent(job, jars):
    write_jar(jars / "boots.jar", compile_classes(AGENT), MAIN.replace("jobs.Mirror", "Boots"))
    write_jar(jars / "agent.jar", compile_classes(AGENT), "Premain-Class: Agent\n")
    task = job("jar='boots.jar', files=['agent.jar'], jvm_args=['-javaagent:agent.jar']", try_number=3).wait()
    assert task.events("task.stdout") == ["1", "jobs3"], task.describe()


def test_a_command_gets_variables_unless_its_own_env_has_them(job):
    script = "echo $AIRFLOW_CTX_DAG_ID $AIRFLOW_CTX_TRY_NUMBER $AIRFLOW_CTX_TASK_ID"
    task = job(f"command=['sh', '-c', {script!r}], env={{'AIRFLOW_CTX_TASK_ID': 'mine'}}").wait()
    assert task.events("task.stdout") == ["jobs 1 mine"], task.describe()
