"""A job that has files in every kind of place, and says what it finds there."""

from pathlib import Path

from devenv.java import compile_classes, write_jar

FILES = {"conf": "conf", "sql": "/flyway/sql", "run.sh": "/etc/run.sh", "note.txt": "/tmp/note.txt"}
CONTENTS = {"conf/app.conf": "new", "/flyway/sql/a/b": "b", "/etc/db.conf": "db password", "/tmp/c": "c"}
FOUND = [
    ". own rwxr-xr-x folder",
    "conf/an empty one own rwxr-xr-x folder",
    "conf/jmx.password own rw------- role",
    "conf/app.conf own rw------- new",
    "/flyway/sql/V1.sql own rw-r--r-- select",
    "/flyway/sql/a/b own rw------- b",
    "/etc/run.sh own rwxr-xr-x exit",
    "/etc/db.conf own rw------- db password",
    "/tmp/note.txt own rw-r--r-- note",
    "/tmp/c own rw------- c",
]
SHOW = [f"show:{line.partition(' own ')[0]}" for line in FOUND]
CHANGE = [
    *(
        f"write:{path}"
        for path in ("new", "conf/jmx.password", "/flyway/sql/new", "/etc/run.sh", "/etc/db.conf")
    ),
    *(
        f"delete:{path}"
        for path in ("conf/an empty one", "conf/app.conf", "/flyway/sql/V1.sql", "/flyway/sql/a/b")
    ),
]


def write_bundle(folder):
    classes = compile_classes(Path(__file__).with_name("Inspect.java").read_text())
    write_jar(folder / "inspect.jar", classes, "Main-Class: Inspect\n")
    for name in ("conf", "conf/an empty one", "sql"):
        (folder / name).mkdir()
        (folder / name).chmod(0o755)
    for name, text, mode in [
        ("conf/app.conf", "old", 0o644),
        ("conf/jmx.password", "role", 0o600),
        ("sql/V1.sql", "select", 0o644),
        ("run.sh", "exit", 0o755),
        ("note.txt", "note", 0o644),
    ]:
        (folder / name).write_text(text)
        (folder / name).chmod(mode)
    return folder


def arguments(*words, **more):
    given = {"jar": "inspect.jar", "args": list(words), "files": FILES, "file_contents": CONTENTS, **more}
    return ", ".join(f"{name}={value!r}" for name, value in given.items() if value is not None)
