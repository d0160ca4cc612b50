"""Counts words with a shuffle. Each word is made of something that an executor must have been given."""

import json
import os
import socket
from pathlib import Path

from pyspark import SparkContext


def words(_):
    import bundled
    import in_image

    texts = [Path(name).read_text().strip() for name in ("remote.txt", "unpacked/word.txt")]
    found = [bundled.WORD, in_image.WORD, *texts, os.environ["COLOUR"], socket.gethostname()[-6:]]
    return [(word, 1) for word in found]


counts = SparkContext().parallelize([1, 2], 2).flatMap(words).reduceByKey(lambda one, other: one + other)
Path("/airflow/xcom/return.json").write_text(json.dumps({**counts.collectAsMap(), "day": os.environ["DAY"]}))
