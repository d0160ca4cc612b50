"""How a program ended and what it printed, in one form whether it ran directly or in a pod."""

import re
import subprocess
from typing import NamedTuple

from devenv.tools import java_home


class Outcome(NamedTuple):
    code: int
    stdout: list[str]
    stderr: list[str]

    def without(self, pattern):
        """Blank out what differs between any two runs, such as times."""
        stdout, stderr = ([re.sub(pattern, "", line) for line in lines] for lines in self[1:])
        return Outcome(self.code, stdout, stderr)

    def masked(self, secret):
        stdout, stderr = ([line.replace(secret, "***") for line in lines] for lines in self[1:])
        return Outcome(self.code, stdout, stderr)


def directly(command, cwd, env=None):
    """Run it with the variables of the clusters' Java 21 image, and then `env`."""
    home = java_home()
    image = {"PATH": f"{home}/bin:/usr/bin:/bin", "JAVA_HOME": str(home), "LANG": "C.UTF-8", "TZ": "UTC"}
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**image, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    return Outcome(done.returncode, done.stdout.splitlines(), done.stderr.splitlines())


def in_a_pod(task):
    task.wait(300)
    exited = re.search(r"exited with code (\d+)", task.text())
    assert task.state == "success" or exited, task.describe()
    code = 0 if task.state == "success" else int(exited[1])
    return Outcome(code, task.printed("task.stdout"), task.printed("task.stderr"))


def spelled(**arguments):
    """Return the arguments as `Site.start_job` takes them."""
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())
