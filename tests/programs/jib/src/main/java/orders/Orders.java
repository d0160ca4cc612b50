package orders;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.UUID;

/** Prints what it has from its image. With --until, it counts until that file exists. */
public class Orders {
  public static void main(String[] args) throws Exception {
    if (args[0].equals("--until")) {
      count(Path.of(args[1]));
      return;
    }
    System.out.println("edition " + System.getProperty("edition"));
    System.out.println("args " + List.of(args));
    System.out.println("user " + System.getProperty("user.name") + " at " + System.getenv("HOME"));
    System.out.println("wrote " + Files.createFile(Path.of("report.csv")).toAbsolutePath());
    System.out.println("batch " + System.getenv("orders.batch"));
    System.out.println("heap " + (Runtime.getRuntime().maxMemory() >> 20));
    System.out.write(Orders.class.getResourceAsStream("/currency.txt").readAllBytes());
    System.out.flush();
    System.exit(args[0].equals("--fail") ? 3 : 0);
  }

  private static void count(Path end) throws Exception {
    System.out.println("begun " + UUID.randomUUID());
    int count = 0;
    while (!Files.exists(end)) {
      System.out.println("line " + count++);
      Thread.sleep(50);
    }
    Files.writeString(Path.of("/airflow/xcom/return.json"), "" + count);
  }
}
