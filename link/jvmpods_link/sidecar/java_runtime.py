"""The JVM that the entrypoint is about to start, and its flags for a class-data archive."""

from __future__ import annotations

import hashlib
import os
import re

from jvmpods_link.protocol.constants import SENT_JARS_DIR

_OLDEST_JAVA = 17
_AOT_LOG_SINCE = 25
_RULE_OUT = (
    # The user's own choice of an archive.
    *("-Xshare", "SharedArchive", "SharedSpaces", "ArchiveClassesAtExit", "DumpLoadedClassList"),
    *("RecordDynamicDumpInfo", "-XX:AOT", "-XX:+AOT", "CRaC"),
    # Files of further flags, which may be any of these.
    *(" @", ' "@', "VMOptionsFile", "-XX:Flags"),
    # Other ways to find a class than those of the archive's maker.
    *(" -cp ", " -classpath ", "--class-path", " -p ", "--module-path", "-Xbootclasspath"),
    *("--patch-module", "--upgrade-module-path", "--limit-modules", "system.class.loader", "jdk.util.jar"),
)
_LAYOUT_FLAG = (
    r"-Xmx\w+|--enable-preview|-XX:(MaxRAM\w*|MaxHeapSize|ObjectAlignmentInBytes)=[\w.]+"
    r"|-XX:[+-](Use\w+GC|UseCompressed\w+|UseCompactObjectHeaders|CompactStrings|UnlockExperimentalVMOptions)"
)
"""These decide the layout of objects, in which an archive's maker and its user must agree."""


class JavaRuntime:
    """`description` is what the entrypoint's `describe_runtime` writes."""

    def __init__(self, description: bytes, run_dir: str, links_to_sent: list[str]) -> None:
        release, base_archive, jars, pid, options, last_options, *command = os.fsdecode(description).split(
            "\0"
        )
        self.is_pid_1 = pid == "1"
        self._boot_flag = f"-Xbootclasspath/a:{run_dir}/boot.jar"
        self._agent = f"{run_dir}/preload.jar"
        self._has_boot_flag = self._boot_flag in command
        start = command.index("-classpath")
        self._classpath = command[start + 1]
        words = (*command[:start], *command[start + 2 :])
        # Without our own, in which a warm pod and a cold one differ.
        given = [word for word in words if word.startswith(("-", "@")) and f"{run_dir}/" not in word]
        self._flags = [*options.split(), *given, *last_options.split()]
        self._modules = release.partition('MODULES="')[2].partition('"')[0].split()
        version = release.partition('JAVA_VERSION="')[2][:2]
        self._version = int(version) if base_archive and version.isdecimal() else 0
        # Sent JARs may still be on their way, and the recipe has their hashes.
        sent = (f"{SENT_JARS_DIR}/", *links_to_sent)
        self._jars = [line for line in jars.splitlines() if not line.partition(":")[2].startswith(sent)]
        layers = [part for part in _root_mount(release).split(",") if part.startswith("lowerdir")]
        self.image_stamp = _hash(base_archive, *layers)
        """Equal for two containers of one node only if they have the same layers."""
        self.inputs = _hash(os.uname().machine, *self._flags, *self._jars)
        """What an archive depends on besides the recipe and the image's digest."""

    @property
    def can_share(self) -> bool:
        flags = f" {' '.join(self._flags)} "
        names = {line.split(" ", 3)[-1] for line in self._jars}
        # The JVM archives nothing that comes after a folder of classes.
        folders = any(f"directory:{entry}" in names for entry in self._classpath.split(":"))
        return self._version >= _OLDEST_JAVA and not folders and not any(sign in flags for sign in _RULE_OUT)

    def flags_to_use(self, archive: str) -> list[str]:
        """With these the JVM passes over an archive that does not fit, without a word."""
        silence = "-Xlog:cds*=off,aot*=off" if self._version >= _AOT_LOG_SINCE else "-Xlog:cds*=off"
        # The boot class path must be the maker's.
        return [
            f"-XX:SharedArchiveFile={archive}",
            silence,
            *([] if self._has_boot_flag else [self._boot_flag]),
        ]

    def flags_to_preload(self, fifo: str) -> list[str]:
        """-javaagent would have the JVM resolve its modules anew, which costs what the agent saves."""
        flag = f"-agentlib:instrument={self._agent}=cold,{fifo}"
        return [flag] if "java.instrument" in self._modules else []

    def flags_to_record(self, class_list: str) -> list[str]:
        return [f"-XX:DumpLoadedClassList={class_list}"]

    def arguments_to_make(self, class_list: str, archive: str) -> list[str]:
        return self._arguments([f"-XX:ArchiveClassesAtExit={archive}"], class_list)

    def arguments_to_check(self, archive: str) -> list[str]:
        """A damaged archive can crash a JVM. Once it has passed this, its SHA-256 guards it."""
        strict = ["-Xshare:on", "-XX:+VerifySharedSpaces", f"-XX:SharedArchiveFile={archive}"]
        return self._arguments(
            [*strict, "-XX:+SuppressFatalErrorMessage", "-XX:-CreateCoredumpOnCrash"], os.devnull
        )

    def _arguments(self, flags: list[str], class_list: str) -> list[str]:
        """None of the user's other flags, since an agent or a hook would run their code."""
        layout = [flag for flag in self._flags if re.fullmatch(_LAYOUT_FLAG, flag)]
        return [
            *layout,
            *flags,
            self._boot_flag,
            "-classpath",
            self._classpath,
            "dev.jvmpods.Archive",
            class_list,
        ]


def _root_mount(mounts: str) -> str:
    return next((line for line in mounts.splitlines() if line.split(" ")[4:5] == ["/"]), "")


def _hash(*parts: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()
