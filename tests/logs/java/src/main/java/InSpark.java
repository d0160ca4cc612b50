import java.util.List;
import org.apache.spark.api.java.JavaSparkContext;

/** Fails in a task, so that the driver's exception holds the executor's trace. */
public class InSpark {
  public static void main(String[] args) {
    JavaSparkContext spark = new JavaSparkContext("local[1]", "orders");
    Speak.speak();
    spark.parallelize(List.of(1)).foreach(row -> {
      throw Speak.failure();
    });
  }
}
