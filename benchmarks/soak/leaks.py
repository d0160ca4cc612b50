"""Finds the soak's secrets wherever they must not be."""

from __future__ import annotations

import hashlib
import json
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable

TASK_LOG, STATE_STORE, OPERATOR_LOG = "task logs", "the state store", "the operator's log"
DATABASE = "Airflow's database"
"""Rendered fields, reasons for retries and stored triggers."""
KINDS = ("JvmTask", "Event", "Pod")
PLACES = (TASK_LOG, STATE_STORE, DATABASE, OPERATOR_LOG, *KINDS)

_KNOWN_TO_AIRFLOW, _OF_A_POD = "hush", "mute"
_SECRET = re.compile(rf"(?:{_KNOWN_TO_AIRFLOW}|{_OF_A_POD})[0-9a-f]{{16}}")


def new_secret() -> str:
    return _KNOWN_TO_AIRFLOW + secrets.token_hex(8)


def new_pod_secret() -> str:
    """For a Kubernetes Secret. Airflow cannot mask what it never had, so a task log may have this one."""
    return _OF_A_POD + secrets.token_hex(8)


class Leaks:
    def __init__(self) -> None:
        self.searched = dict.fromkeys(PLACES, 0)
        """How many characters of each place."""
        self.found: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """By place and secret, the text around it."""

    def __len__(self) -> int:
        return sum(map(len, self.found.values()))

    def search(self, place: str, content: object) -> None:
        text = content if isinstance(content, str) else json.dumps(content)
        self.searched[place] += len(text)
        for match in _SECRET.finditer(text):
            if not (place == TASK_LOG and match[0].startswith(_OF_A_POD)):
                self.found[place].setdefault(match[0], text[max(match.start() - 200, 0) : match.end() + 40])

    def search_state_store(self, values: Iterable[object], secret_hashes: set[str]) -> None:
        """A JvmTask's own secret is a leak too, since it lets whoever has it take the JVM over."""
        for value in values:
            self.search(STATE_STORE, text := json.dumps(value))
            for word in re.findall(r"[\w+/=-]+", text):
                if hashlib.sha256(word.encode()).hexdigest() in secret_hashes:
                    self.found[STATE_STORE][word] = text
