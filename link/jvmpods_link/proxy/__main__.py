"""What the supervisor runs in the JVM's place: `__main__.py IMPORT_PATH COMM_FD LOGS_FD`.

Its stdin is the control socket. It loads while the pod starts, and exits if that ends without a config.
"""

from __future__ import annotations

import os
import socket
import sys
import threading
from functools import partial


def main(import_path: str, comm: str, logs: str) -> int:
    sys.path.append(import_path)
    from jvmpods_link.proxy.control import SIGNALLED, Order, received, send
    from jvmpods_link.proxy.jvm_proxy import JvmProxy
    from jvmpods_link.proxy.values import ExitReport
    from jvmpods_link.proxy.worker_link import WorkerLink

    control = socket.socket(fileno=0)
    messages = received(control)
    if (config := next(messages, None)) is None:
        return 1
    link = WorkerLink(config, partial(send, control))
    proxy = JvmProxy(link, int(comm), int(logs))
    if config.holder and config.holder.detach_timeout:
        proxy.on_signal = partial(send, control, SIGNALLED)

    def take_messages() -> None:
        for message in messages:
            if message is Order.STOP:
                proxy.stop()
            elif message is Order.LEAVE:
                proxy.leave()
            else:
                link.heartbeat_sent(message)

    threading.Thread(target=take_messages, daemon=True).start()
    outcome = proxy.run()
    send(control, outcome)
    return outcome.code if isinstance(outcome, ExitReport) and outcome.code is not None else 1


if __name__ == "__main__":
    # The thread that reads stdin has no end, so there is no teardown to wait for.
    os._exit(main(*sys.argv[1:]))
