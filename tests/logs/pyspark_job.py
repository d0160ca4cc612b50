"""A PySpark application that fails in the way that its argument names."""

import sys

from pyspark.sql import SparkSession
from pyspark.sql.functions import udf

spark = SparkSession.builder.getOrCreate()
if sys.argv[1] == "query":
    spark.range(1).select("absent")
elif sys.argv[1] == "rdd":
    spark.sparkContext.parallelize([0]).map(lambda row: 1 / row).collect()
elif sys.argv[1] == "udf":
    spark.range(1).select(udf(lambda row: 1 / row)("id")).collect()
