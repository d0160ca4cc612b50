import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.locks.LockSupport;

/** Takes its steps from the soak's monitor, so that its arguments are the same in every try. */
final class SoakJob {
  private static volatile long shutdownMillis;
  // A field, so that it is not collected: the monitor takes its end for the JVM's.
  private static Socket monitor;

  public static void main(String[] args) throws Exception {
    Runtime.getRuntime()
        .addShutdownHook(new Thread(() -> LockSupport.parkNanos(shutdownMillis * 1_000_000)));
    String pod = System.getenv("POD");
    monitor = new Socket(InetAddress.getLoopbackAddress(), Integer.parseInt(args[0]));
    var replies = new BufferedReader(new InputStreamReader(monitor.getInputStream()));
    for (String stage : new String[] {"begun", "midway", "finished"}) {
      monitor.getOutputStream().write(("pod/" + pod + " " + args[1] + " " + stage + "\n").getBytes());
      for (String step : replies.readLine().split(";")) {
        String[] words = step.split(" ");
        switch (words[0]) {
          case "numbered_lines":
            for (int number = 0; number < Integer.parseInt(words[1]); number++) {
              System.out.println(words[2] + number);
            }
            break;
          case "print_inputs":
            printInputs(args);
            break;
          case "sleep":
            Thread.sleep(Long.parseLong(words[1]));
            break;
          case "slow_shutdown":
            shutdownMillis = Long.parseLong(words[1]);
            break;
          case "halt":
            Runtime.getRuntime().halt(Integer.parseInt(words[1]));
            break;
          case "throw":
            throw new IllegalStateException("The soak's crash, with " + System.getProperty("db.password"));
          default:
        }
      }
    }
    Files.writeString(Path.of("/airflow/xcom/return.json"), '"' + pod + '"');
  }

  private static void printInputs(String[] args) {
    for (String argument : args) {
      System.err.println(argument);
    }
    System.err.println(System.getProperty("db.password"));
    System.err.println(System.getenv("CLIENT_SECRET"));
  }
}
