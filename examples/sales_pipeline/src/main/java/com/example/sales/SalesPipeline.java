package com.example.sales;

import org.apache.airflow.sdk.Bundle;
import org.apache.airflow.sdk.Server;

/** Binds a Java class to each stub task of the Python Dag {@code sales_pipeline}. */
public final class SalesPipeline {
  private static final String DAG_ID = "sales_pipeline";

  private SalesPipeline() {}

  public static void main(String[] args) {
    var bundle = new Bundle();
    bundle.register(DAG_ID, "extract", Extract.class);
    bundle.register(DAG_ID, "transform", Transform.class);
    Server.create(args).serve(bundle);
  }
}
