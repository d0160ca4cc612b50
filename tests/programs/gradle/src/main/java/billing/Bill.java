package billing;

import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** Prints what its start script gave it, and exits with the code in the property `exit`. */
public class Bill {
  public static void main(String[] args) throws Exception {
    for (String argument : args) {
      System.out.println("argument [" + argument + "]");
    }
    for (String name : List.of("currency", "greeting")) {
      System.out.println(name + " " + System.getProperty(name));
    }
    Path copy = Files.copy(Path.of("conf/rates.csv"), Path.of("rates.copy"));
    System.out.print(Files.readString(copy));
    if (Boolean.getBoolean("heap")) {
      long memory = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getTotalMemorySize();
      System.out.println(Runtime.getRuntime().maxMemory() + " " + memory);
    }
    System.err.println("billed");
    System.exit(Integer.getInteger("exit", 0));
  }
}
