"""Writes a table into its working folder once the file of its argument exists, which OpenLineage reports."""

import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
print("at the gate", flush=True)
while not Path(sys.argv[1]).exists():
    time.sleep(0.1)
spark.range(3).write.csv("numbers")
spark.stop()
