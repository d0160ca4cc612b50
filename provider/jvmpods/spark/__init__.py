"""Spark, with its driver in our pod."""

from jvmpods.spark.operator import SparkOperator

__all__ = ["SparkOperator"]
