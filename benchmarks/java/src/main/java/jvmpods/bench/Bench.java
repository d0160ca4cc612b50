package jvmpods.bench;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.Socket;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Random;
import org.apache.airflow.sdk.Bundle;
import org.apache.airflow.sdk.Client;
import org.apache.airflow.sdk.Context;
import org.apache.airflow.sdk.Server;
import org.apache.airflow.sdk.Task;

/** The benchmark's tasks, on Apache's Java SDK. The ids are those of benchmarks/workload.py. */
public final class Bench {
  public static void main(String[] args) {
    var bundle = new Bundle();
    for (String dag : List.of("local", "warm", "cold", "local_new_worker", "warm_new_worker")) {
      bundle.register(dag, "empty", Empty.class);
    }
    for (int index = 0; index < 6; index++) {
      bundle.register("burst_pod", "empty_" + index, Empty.class);
      bundle.register("burst_local", "empty_" + index, Empty.class);
    }
    bundle.register("calls_local", "calls", Calls.class);
    bundle.register("calls_pod", "calls", Calls.class);
    bundle.register("xcom_local", "xcom", Traffic.class);
    bundle.register("xcom_pod", "xcom", Traffic.class);
    Server.create(args).serve(bundle);
  }

  public static final class Empty implements Task {
    @Override
    public void execute(Context context, Client client) {
      Instant now = Instant.now();
      System.out.println(now.getEpochSecond() * 1_000_000 + now.getNano() / 1000);
    }
  }

  /** Takes the turns that benchmarks/call_turns.py gives. */
  public static final class Calls implements Task {
    @Override
    public void execute(Context context, Client client) {
      int port = Integer.parseInt(client.getVariable("turns_port").toString());
      List<Long> reads = new ArrayList<>();
      try (var benchmark = new Socket(InetAddress.getLoopbackAddress(), port)) {
        while (awaitTurn(benchmark)) {
          long start = System.nanoTime();
          client.getVariable("bench");
          reads.add((System.nanoTime() - start) / 1000);
        }
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
      client.setXCom("read_micros", reads);
    }

    private static boolean awaitTurn(Socket benchmark) throws IOException {
      benchmark.getOutputStream().write('\n');
      return benchmark.getInputStream().read() >= 0;
    }
  }

  public static final class Traffic implements Task {
    @Override
    public void execute(Context context, Client client) {
      byte[] noise = new byte[50 * 1024 * 1024 / 4 * 3];
      new Random(0).nextBytes(noise);
      String value = Base64.getEncoder().encodeToString(noise);
      long start = System.nanoTime();
      client.setXCom(value);
      Object pulled = client.getXCom("xcom");
      long micros = (System.nanoTime() - start) / 1000;
      if (!value.equals(pulled)) {
        throw new IllegalStateException("the XCom came back changed");
      }
      client.setXCom("xcom_micros", micros);
    }
  }
}
