"""The `jvmpods` command. Only what a command needs of Airflow is imported, and only when it runs."""

from __future__ import annotations

import os
import sys

import click

from jvmpods_api import __version__
from jvmpods_coordinator.cli.check import check
from jvmpods_coordinator.cli.doctor import doctor
from jvmpods_coordinator.cli.dump import dump
from jvmpods_coordinator.cli.render import render
from jvmpods_coordinator.cli.status import status
from jvmpods_coordinator.cli.warm import warm


@click.group(
    commands=[check, doctor, dump, render, status, warm],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="jvmpods")
def main() -> None:
    """Check and inspect the running of Airflow's Java tasks in pods.

    Exit codes: 0 for success, 1 for a fault that was found, 2 for a wrong command line.
    """


def run() -> None:
    """In UTF-8 whatever the locale, as kubectl is. Airflow cannot even be imported in an ASCII one."""
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    main()
