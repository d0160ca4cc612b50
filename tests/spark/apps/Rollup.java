import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.TreeSet;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.SparkFiles;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** Its arguments are the path of a gate, what to do once that exists, and any others. It never stops Spark. */
class Rollup {
  /** Spark runs only a public class. */
  public static class Main {
    public static void main(String[] args) throws Exception {
      run(args);
    }
  }

  static void run(String[] args) throws Exception {
    var spark = new JavaSparkContext(new SparkConf());
    System.out.println("arguments " + List.of(args).subList(2, args.length));
    System.out.println("password " + spark.getConf().get("spark.lake.login", "none"));
    System.out.println("at the gate");
    Path gate = Path.of(args[0]);
    while (!Files.exists(gate)) Thread.sleep(100);
    if (args[1].equals("throw")) throw new IllegalStateException("the ledger does not balance");
    if (args[1].equals("sum")) sum(spark);
    if (args[1].equals("stop")) {
      spark.stop();
      System.out.println("stopped");
      while (Files.exists(gate)) Thread.sleep(100);
    }
  }

  /** Each sum needs rows of both partitions, and names the executors that had those. */
  static void sum(JavaSparkContext spark) throws Exception {
    var sums =
        spark
            .parallelize(List.of(1, 2, 3, 4, 5, 6), 2)
            .mapToPair(number -> new Tuple2<>(number % 2, weigh(number)))
            .reduceByKey(
                (one, other) -> {
                  one._2.addAll(other._2);
                  return new Tuple2<>(one._1 + other._1, one._2);
                })
            .collectAsMap();
    String result = "{\"even\": %s, \"odd\": %s, \"executors\": %s}";
    Files.writeString(
        Path.of("/airflow/xcom/return.json"),
        String.format(result, sums.get(0)._1, sums.get(1)._1, sums.get(0)._2));
  }

  /** It needs a class of `jars`, one of `files` and a secret of `conf`. */
  static Tuple2<Integer, TreeSet<String>> weigh(int number) throws Exception {
    int factor = Integer.parseInt(Files.readString(Path.of(SparkFiles.get("factor.txt"))).strip());
    var amount = Class.forName("Bonus").getDeclaredField("amount");
    amount.setAccessible(true);
    int length = SparkEnv.get().conf().get("spark.lake.login").length();
    int weight = number * factor + amount.getInt(null) + length;
    return new Tuple2<>(weight, new TreeSet<>(List.of(SparkEnv.get().executorId())));
  }
}
