"""What the supervisor runs in the JVM's place: `__main__.py IMPORT_PATH COMM_FD LOGS_FD`.

It can load before there is a task, since its folder's name comes through stdin, as a line of JSON.
stdin ends once the folder has the config, or when the coordinator has given up or died.
"""

from __future__ import annotations

import json
import os
import select
import sys


def main(import_path: str, comm: str, logs: str) -> None:
    sys.path.append(import_path)
    from jvmpods_link.proxy.jvm_proxy import JvmProxy, exit_code
    from jvmpods_link.proxy.proxy_dir import SPARE_LIFETIME, ProxyDir

    if not (select.select([0], [], [], SPARE_LIFETIME)[0] and (folder := sys.stdin.buffer.readline())):
        os._exit(0)
    proxy_dir = ProxyDir(json.loads(folder))
    sys.stdin.buffer.read()
    if not proxy_dir.has_config:
        proxy_dir.discard()
        os._exit(1)
    outcome = JvmProxy(proxy_dir, int(comm), int(logs)).run()
    # Skips the interpreter's teardown, for which the task's end would wait.
    os._exit(exit_code(outcome))


if __name__ == "__main__":
    main(*sys.argv[1:])
