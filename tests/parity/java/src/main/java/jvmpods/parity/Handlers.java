package jvmpods.parity;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.apache.airflow.sdk.ApiError;
import org.apache.airflow.sdk.Bundle;
import org.apache.airflow.sdk.Client;
import org.apache.airflow.sdk.Context;
import org.apache.airflow.sdk.Server;
import org.apache.airflow.sdk.Task;

/** The stub tasks of test_sdk.py, on the SDK's interface API. */
public final class Handlers {
  private static final String DAG = "parity";

  public static void main(String[] args) {
    var bundle = new Bundle();
    bundle.register(DAG, "echo", Echo.class);
    bundle.register(DAG, "look_up", LookUp.class);
    bundle.register(DAG, "log", Logging.class);
    bundle.register(DAG, "throw", Throw.class);
    bundle.register(DAG, "exit", Exit.class);
    Server.create(args).serve(bundle);
  }

  /** Pushes back each XCom that the task upstream lists under "keys", and the Java type it came as. */
  public static final class Echo implements Task {
    @Override
    public void execute(Context context, Client client) {
      Map<Object, String> types = new HashMap<>();
      for (Object key : (List<?>) client.getXCom("keys", "upstream")) {
        Object value = client.getXCom((String) key, "upstream");
        types.put(key, value == null ? "null" : value.getClass().getSimpleName());
        if (value != null) {
          client.setXCom((String) key, value);
        }
      }
      client.setXCom("types", types);
      client.setXCom("try", List.of(context.ti.mapIndex, context.ti.tryNumber));
    }
  }

  public static final class LookUp implements Task {
    @Override
    public void execute(Context context, Client client) {
      var connection = client.getConnection("warehouse");
      client.setXCom("connection", List.of(connection.host, connection.port, connection.password));
      client.setXCom("variable", client.getVariable("region"));
      client.setXCom("no connection", isAbsent(() -> client.getConnection("absent")));
      client.setXCom("no variable", isAbsent(() -> client.getVariable("absent")));

      String line = "The password is " + connection.password;
      System.getLogger("secrets").log(System.Logger.Level.INFO, line);
      System.out.println(line);
      System.err.println(line);
    }

    /** Revisions of the SDK differ over whether a missing variable throws. */
    private static boolean isAbsent(Supplier<Object> lookUp) {
      try {
        return lookUp.get() == null;
      } catch (ApiError error) {
        return error.getMessage().contains("NOT_FOUND");
      }
    }
  }

  public static final class Throw implements Task {
    @Override
    public void execute(Context context, Client client) {
      throw new IllegalStateException("No sales today");
    }
  }

  public static final class Exit implements Task {
    @Override
    public void execute(Context context, Client client) {
      System.out.println("Leaving");
      System.exit(3);
    }
  }
}
