"""Runs the real logging libraries. `python -m tests.logs.libraries` renews what `recorded/` has of them."""

import gzip
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import NamedTuple

from devenv import maven
from devenv.spark import spark_home
from devenv.tools import java_home

HERE = Path(__file__).parent
RECORDED = HERE / "recorded"


class Program(NamedTuple):
    profile: str
    main: str
    properties: dict[str, str]
    config: str = ""
    """The text of the file `config.xml`."""
    launcher: tuple[str, ...] = ()
    """What is run in place of `main`."""

    def build(self) -> Path:
        return maven.build(HERE / "java", f"-P{self.profile}", f"-Dmain={self.main}") / "lib"


def _logback(encoder):
    config = f"""<configuration><appender name="out" class="ch.qos.logback.core.ConsoleAppender">{encoder}
        </appender><root level="debug"><appender-ref ref="out"/></root></configuration>"""
    return Program("logback", "Speak", {"logback.configurationFile": "config.xml"}, config)


def _log4j(layout):
    config = f"""<Configuration><Appenders><Console name="out" target="SYSTEM_ERR">{layout}</Console>
        </Appenders><Loggers><Root level="debug"><AppenderRef ref="out"/></Root></Loggers></Configuration>"""
    return Program("log4j", "Speak", {"log4j2.configurationFile": "config.xml"}, config)


def _spring(properties):
    return Program("spring", "InSpring", {"logging.level.acme": "debug", **properties})


def _spark(profile, properties):
    local = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", **properties}
    submit = ["org.apache.spark.deploy.SparkSubmit", "--class=InSpark", "lib/speak-1.0.jar"]
    return Program(
        profile, "InSpark", local, launcher=("--add-opens=java.base/sun.nio.ch=ALL-UNNAMED", *submit)
    )


_JUL = "handlers=java.util.logging.ConsoleHandler\njava.util.logging.ConsoleHandler.level=ALL\nacme.level=ALL"
PROGRAMS = {
    "logback": Program("logback", "Speak", {}),
    "logback-colours": _logback(
        "<encoder><pattern>%d{HH:mm:ss.SSS} [%thread] %highlight(%-5level) %cyan(%logger) - %msg%n</pattern>"
        "</encoder>"
    ),
    "logback-json": _logback('<encoder class="ch.qos.logback.classic.encoder.JsonEncoder"/>'),
    "logback-logstash-json": _logback('<encoder class="net.logstash.logback.encoder.LogstashEncoder"/>'),
    "log4j": Program("log4j", "Speak", {"log4j2.level": "debug"}),
    "log4j-colours": _log4j(
        '<PatternLayout disableAnsi="false" pattern="%highlight{%d [%t] %-5p %c - %m%n%throwable}"/>'
    ),
    "log4j-ecs-json": _log4j("<JsonTemplateLayout/>"),
    "log4j-gcp-json": _log4j('<JsonTemplateLayout eventTemplateUri="classpath:GcpLayout.json"/>'),
    "log4j-gelf-json": _log4j('<JsonTemplateLayout eventTemplateUri="classpath:GelfLayout.json"/>'),
    "log4j-json": _log4j('<JsonLayout compact="true" eventEol="true"/>'),
    "jul": Program("jul", "Speak", {"java.util.logging.config.file": "config.xml"}, _JUL),
    "spring": _spring({}),
    "spring-colours": _spring({"spring.output.ansi.enabled": "always"}),
    "spring-ecs-json": _spring({"logging.structured.format.console": "ecs"}),
    "spring-gelf-json": _spring({"logging.structured.format.console": "gelf"}),
    "spring-logstash-json": _spring({"logging.structured.format.console": "logstash"}),
    "spark3": _spark("spark3", {}),
    "spark4": _spark("spark4", {}),
    "spark4-json": _spark("spark4", {"spark.log.structuredLogging.enabled": "true"}),
}


PYSPARK = {
    "pyspark-query": "AnalysisException: [UNRESOLVED_COLUMN",
    "pyspark-rdd": "ZeroDivisionError: division by zero",
    "pyspark3-rdd": "ZeroDivisionError: division by zero",
    "pyspark-udf": "ZeroDivisionError: division by zero",
}
"""The cause of each failure."""


def run(name: str) -> bytes:
    """Return both streams as one."""
    with tempfile.TemporaryDirectory() as folder:
        if name in PYSPARK:
            shutil.copy(HERE / "pyspark_job.py", folder)
            home = spark_home(3 if name.startswith("pyspark3") else 4)
            options = ["--master=local[1]", "--conf=spark.ui.enabled=false"]
            command = [home / "bin" / "spark-submit", *options, "pyspark_job.py", name.split("-")[1]]
        else:
            program = PROGRAMS[name]
            Path(folder, "config.xml").write_text(program.config)
            Path(folder, "lib").symlink_to(home := program.build())
            properties = [f"-D{key}={value}" for key, value in program.properties.items()]
            command = ["java", *properties, "-cp", "lib/*", *(program.launcher or [program.main])]
        env = {
            "PATH": f"{java_home()}/bin:/usr/bin:/bin",
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_HOME": str(home) if name in PYSPARK else "",
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "localhost",
        }
        done = subprocess.run(command, cwd=folder, env=env, stdout=PIPE, stderr=STDOUT, timeout=300)
    assert done.returncode == 1, done.stdout
    return done.stdout.replace(bytes(home), b"/opt/app").replace(folder.encode(), b"/job")


def recorded(name: str) -> bytes:
    return gzip.decompress((RECORDED / f"{name}.gz").read_bytes())


if __name__ == "__main__":
    for each in sys.argv[1:] or [*PROGRAMS, *PYSPARK]:
        (RECORDED / f"{each}.gz").write_bytes(gzip.compress(run(each), mtime=0))
