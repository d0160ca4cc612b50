"""Spells a command for the entrypoint's `launch`, so that it gets exactly its variables through a shell."""

from __future__ import annotations

import re
import shlex

from jvmpods_link.sidecar.command import Command, Facts

_ADDED_BY_SHELLS = ("PWD", "OLDPWD", "SHLVL", "_")
_OWNED_BY_SHELLS = re.compile(
    r"PWD|OLDPWD|SHLVL|_|IFS|PS[0-4]|OPT(IND|ERR)|LINENO|PPID|E?UID|GROUPS|S?RANDOM|SECONDS|EPOCH(SECONDS|REALTIME)"
    r"|BASH\w*|SHELLOPTS|FUNCNAME|HISTCMD|PIPESTATUS|DIRSTACK|COMP_WORDBREAKS|POSIXLY_CORRECT"
)


def awkward_names(command: Command) -> list[str]:
    """A shell cannot export these as they are, such as `a.b` and `UID`, so `env` has to set them."""
    return [
        name
        for name in command.env
        if not (name.isascii() and name.isidentifier()) or _OWNED_BY_SHELLS.fullmatch(name)
    ]


def launch_words(command: Command, facts: Facts, busybox: str | None) -> list[str]:
    """`busybox` runs `env` inside its shell, so that the awkward values too are on no command line."""
    awkward = awkward_names(command)
    exported = [f"{name}={value}" for name, value in command.env.items() if name not in awkward]
    unwanted = [*_ADDED_BY_SHELLS, *(name for name in facts.environment if name not in command.env)]
    options = [word for name in unwanted for word in ("-u", name)]
    if not (awkward and busybox):
        assignments = [f"{name}={command.env[name]}" for name in awkward]
        return [
            *exported,
            "--",
            facts.programs.get("env", "env"),
            *options,
            "--",
            *assignments,
            *command.argv,
        ]
    carriers = {f"JVMPODS_VALUE_{index}": name for index, name in enumerate(awkward)}
    exported += [f"{carrier}={command.env[name]}" for carrier, name in carriers.items()]
    options += [word for carrier in carriers for word in ("-u", carrier)]
    assignments = [f'{shlex.quote(name)}="${carrier}"' for carrier, name in carriers.items()]
    script = " ".join(["exec env", shlex.join(options), "--", *assignments, '"$@"'])
    return [*exported, "--", busybox, "sh", "-c", script, "entrypoint", *command.argv]
