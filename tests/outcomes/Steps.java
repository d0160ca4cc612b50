import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/** Does what each of its arguments says, in turn. */
class Steps {
  private static FileChannel locked;

  public static void main(String[] args) throws Exception {
    System.out.println("begun");
    for (String step : args) {
      String[] parts = (step + ":").split(":", 2);
      String value = parts[1].isEmpty() ? "" : parts[1].substring(0, parts[1].length() - 1);
      switch (parts[0]) {
        case "xcom":
          Files.writeString(Path.of("/airflow/xcom/return.json"), value);
          break;
        case "outlets":
          Files.writeString(Path.of("/airflow/xcom/outlets.json"), value);
          break;
        case "exit":
          System.exit(Integer.parseInt(value));
          break;
        case "throw":
          throw new IllegalStateException("no sales", new ArithmeticException("the cause"));
        case "allocate":
          System.out.println(new long[1 << 28].length);
          break;
        case "lock":
          locked = FileChannel.open(Path.of(value), StandardOpenOption.WRITE);
          System.out.println(locked.tryLock() == null ? "overlapping" : "alone");
          break;
        case "slow-stop":
          Runtime.getRuntime().addShutdownHook(new Thread(() -> await(value)));
          break;
        case "await":
          System.out.println("waiting");
          await(value);
          break;
        case "work":
          work();
          break;
        default:
          break;
      }
    }
  }

  /** OpenTelemetry's agent is told to make a span of this. */
  static void work() {
    StackTraceElement[] frames = new Throwable().getStackTrace();
    System.out.println("called by " + frames[frames.length - 1].getClassName());
  }

  private static void await(String path) {
    while (!Files.exists(Path.of(path))) {
      java.util.concurrent.locks.LockSupport.parkNanos(50_000_000);
    }
  }
}
