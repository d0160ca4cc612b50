import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Properties;
import java.util.concurrent.locks.LockSupport;

/** As a Talend job does, it reads its context from the classpath, and `--context_param` overrides that. */
class Load {
  public static void main(String[] args) throws Exception {
    var context = new Properties();
    context.load(Load.class.getResourceAsStream("/contexts/Default.properties"));
    for (int i = 1; i < args.length; i++) {
      if (args[i - 1].equals("--context_param")) {
        String[] pair = args[i].split("=", 2);
        context.setProperty(pair[0], pair[1]);
      }
    }
    System.out.println(Arrays.asList(args));
    System.out.println("in " + Path.of("").toAbsolutePath().getFileName());
    System.out.println("heap " + Math.round(Runtime.getRuntime().maxMemory() / (double) (1 << 30)) + " GiB");
    System.out.print(Files.readString(Path.of("../items", context.getProperty("region") + ".csv")));
    if (context.containsKey("wait")) {
      Runtime.getRuntime().addShutdownHook(new Thread(Load::rollBack));
      System.out.println("waiting");
      Thread.currentThread().join();
    }
  }

  /** Takes long enough for its script to have died. */
  private static void rollBack() {
    LockSupport.parkNanos(1_000_000_000);
    System.out.println("rolled back");
  }
}
