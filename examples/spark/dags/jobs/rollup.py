"""An ordinary PySpark application. Only its last line, which makes an XCom, is for Airflow."""

import json
import socket
import sys
from pathlib import Path

from pyspark.sql import SparkSession, functions

spark = SparkSession.builder.getOrCreate()
orders = spark.range(int(sys.argv[1]), numPartitions=4).selectExpr(
    "element_at(array('north', 'south', 'west'), cast(id % 3 + 1 as int)) as region", "id % 100 as amount"
)
totals = dict(orders.groupBy("region").agg(functions.sum("amount")).orderBy("region").collect())
hosts = spark.sparkContext.parallelize(range(4), 4).map(lambda _: socket.gethostname()).distinct().count()
spark.stop()
Path("/airflow/xcom/return.json").write_text(json.dumps({"totals": totals, "executors": hosts}))
