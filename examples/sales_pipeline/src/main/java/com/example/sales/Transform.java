package com.example.sales;

import static java.lang.System.Logger.Level.INFO;

import org.apache.airflow.sdk.Client;
import org.apache.airflow.sdk.Context;
import org.apache.airflow.sdk.Task;

/** Pushes how many of the extracted records are over the threshold. */
public final class Transform implements Task {
  private static final System.Logger LOG = System.getLogger(Transform.class.getName());

  @Override
  public void execute(Context context, Client client) {
    long records = ((Number) client.getXCom("extract")).longValue();
    long threshold = threshold(client);

    long excess = Math.max(0, records - threshold);
    LOG.log(INFO, excess + " of " + records + " records are over the threshold of " + threshold);
    client.setXCom(excess);
  }

  private static long threshold(Client client) {
    var value = client.getVariable("transform_threshold");
    if (value == null) {
      throw new IllegalStateException("Set the Airflow variable transform_threshold");
    }
    return Long.parseLong(value.toString().strip());
  }
}
