package com.example.sales;

import static java.lang.System.Logger.Level.INFO;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStreamReader;
import org.apache.airflow.sdk.Client;
import org.apache.airflow.sdk.Context;
import org.apache.airflow.sdk.Task;

/** Pushes the number of sales records. A CSV in the JAR stands in for the database. */
public final class Extract implements Task {
  private static final System.Logger LOG = System.getLogger(Extract.class.getName());
  private static final String CSV = "sales.csv";

  @Override
  public void execute(Context context, Client client) throws IOException {
    var connection = client.getConnection("sales_db");
    LOG.log(INFO, "Connection sales_db has host " + connection.host);

    long records = countRecords();
    LOG.log(INFO, "Extracted " + records + " records");
    System.out.println("Read " + records + " records from " + CSV);
    client.setXCom(records);
  }

  private static long countRecords() throws IOException {
    var stream = Extract.class.getResourceAsStream(CSV);
    if (stream == null) {
      throw new FileNotFoundException(CSV + " is not in the JAR");
    }
    try (var reader = new BufferedReader(new InputStreamReader(stream, UTF_8))) {
      return reader.lines().skip(1).filter(line -> !line.isBlank()).count();
    }
  }
}
