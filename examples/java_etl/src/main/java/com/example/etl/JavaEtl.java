package com.example.etl;

import static java.lang.System.Logger.Level.INFO;

import java.util.List;
import java.util.stream.LongStream;
import org.apache.airflow.sdk.Bundle;
import org.apache.airflow.sdk.Client;
import org.apache.airflow.sdk.Context;
import org.apache.airflow.sdk.DagDef;
import org.apache.airflow.sdk.Deps.Flow;
import org.apache.airflow.sdk.Server;
import org.apache.airflow.sdk.Task;

/** The Dag {@code java_etl} and its tasks, in one file because the Code view shows one per Dag. */
public final class JavaEtl {
  private static final System.Logger LOG = System.getLogger(JavaEtl.class.getName());

  private JavaEtl() {}

  public static void main(String[] args) {
    Server.create(args).serve(new Bundle().register(dag()));
  }

  private static DagDef dag() {
    var dag = new DagDef("java_etl").config("description", "An ETL Dag written wholly in Java");

    var extract = task(dag, "extract", Extract.class);
    var checkCount = task(dag, "check_count", CheckCount.class);
    var checkAmounts = task(dag, "check_amounts", CheckAmounts.class);
    var transform = task(dag, "transform", Transform.class);
    var load = task(dag, "load", Load.class);
    var reconcile = task(dag, "reconcile", Reconcile.class);
    var report = task(dag, "report", Report.class);

    // before and after return their receiver, so both edges here touch transform.
    transform.after(extract).before(load);
    // Fan-out, then fan-in.
    extract.before(checkCount, checkAmounts);
    load.after(checkCount, checkAmounts);
    // Every edge between two sets.
    Flow.of(transform, load).before(reconcile, report);

    return dag;
  }

  private static Flow task(DagDef dag, String id, Class<? extends Task> body) {
    return dag.task(id, body).config("queue", "java");
  }

  /** Pushes the amounts of five orders, in cents. */
  public static final class Extract implements Task {
    @Override
    public void execute(Context context, Client client) {
      var amounts = List.of(1200L, 450L, 3000L, 850L, 2500L);
      LOG.log(INFO, "Extracted " + amounts.size() + " orders");
      client.setXCom(amounts);
    }
  }

  /** Fails if there are no orders. */
  public static final class CheckCount implements Task {
    @Override
    public void execute(Context context, Client client) {
      long orders = amounts(client).count();
      check(orders > 0, "There are no orders");
      LOG.log(INFO, "Counted " + orders + " orders");
    }
  }

  /** Fails if an order has no positive amount. */
  public static final class CheckAmounts implements Task {
    @Override
    public void execute(Context context, Client client) {
      check(amounts(client).allMatch(amount -> amount > 0), "An amount is not positive");
      LOG.log(INFO, "All amounts are positive");
    }
  }

  /** Pushes the sum of the amounts. */
  public static final class Transform implements Task {
    @Override
    public void execute(Context context, Client client) {
      long total = amounts(client).sum();
      LOG.log(INFO, "Total: " + total);
      client.setXCom(total);
    }
  }

  /** Stands in for a write to a warehouse, and pushes what it wrote. */
  public static final class Load implements Task {
    @Override
    public void execute(Context context, Client client) {
      long total = number(client, "transform");
      LOG.log(INFO, "Loaded: " + total);
      client.setXCom(total);
    }
  }

  /** Fails if the loaded total differs from the computed one. */
  public static final class Reconcile implements Task {
    @Override
    public void execute(Context context, Client client) {
      check(number(client, "load") == number(client, "transform"), "The totals differ");
      LOG.log(INFO, "The totals match");
    }
  }

  /** Logs both totals. */
  public static final class Report implements Task {
    @Override
    public void execute(Context context, Client client) {
      LOG.log(INFO, "Computed " + number(client, "transform") + ", loaded " + number(client, "load"));
    }
  }

  private static LongStream amounts(Client client) {
    var amounts = (List<?>) client.getXCom("extract");
    return amounts.stream().mapToLong(amount -> ((Number) amount).longValue());
  }

  private static long number(Client client, String taskId) {
    return ((Number) client.getXCom(taskId)).longValue();
  }

  private static void check(boolean condition, String problem) {
    if (!condition) {
      throw new IllegalStateException(problem);
    }
  }
}
