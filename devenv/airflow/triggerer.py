"""Does a triggerer's part for one deferred task: builds the stored trigger, and prints its first event."""

from __future__ import annotations

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from airflow.sdk.module_loading import import_string
from airflow.sdk.serde import deserialize


async def first_event(classpath: str, kwargs: Any) -> Any:
    trigger = import_string(classpath)(**deserialize(kwargs))
    return (await anext(trigger.run())).payload


if __name__ == "__main__":
    classpath, kwargs, output = sys.argv[1:]
    Path(output).write_text(json.dumps(asyncio.run(first_event(classpath, json.loads(kwargs)))))
