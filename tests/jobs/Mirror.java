package jobs;

import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.TimeZone;

/** A plain main that shows what it was given. Its first argument chooses what else it does. */
class Mirror {
  static {
    System.out.println("initialised");
  }

  public static void main(String[] args) throws Exception {
    for (String argument : args) {
      System.out.println("argument " + Arrays.toString(argument.codePoints().toArray()));
    }
    switch (args.length == 0 ? "" : args[0]) {
      case "exit":
        System.err.println("leaving");
        System.exit(Integer.parseInt(args[1]));
        break;
      case "throw":
        throw new IllegalStateException("no sales", new ArithmeticException("the cause"));
      case "thread":
        Thread main = Thread.currentThread();
        new Thread(() -> afterMain(main)).start();
        break;
      case "hook":
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook ran")));
        break;
      case "heap":
        System.out.println(Runtime.getRuntime().maxMemory() >> 20);
        break;
      case "interrupt":
        Process child = new ProcessBuilder("/bin/sleep", "20").start();
        new ProcessBuilder("/bin/sh", "-c", "kill -INT " + child.pid()).start().waitFor();
        System.out.println(child.waitFor());
        break;
      case "stdin":
        System.out.println(System.in.read());
        break;
      case "show":
        for (String name : Arrays.copyOfRange(args, 1, args.length)) {
          System.out.println(name + " " + System.getProperty(name) + " " + System.getenv(name));
        }
        System.out.println(TimeZone.getDefault().getID() + " " + java.util.Locale.getDefault().getCountry());
        break;
      case "class-path":
        System.out.println(Class.forName("library.Library") + " " + Class.forName("library.Deeper"));
        System.out.println(new String(Mirror.class.getResourceAsStream("/setting.txt").readAllBytes()));
        System.out.println(new File(System.getProperty("java.class.path")).getName());
        break;
      case "opens":
        System.out.println(String.class.getDeclaredField("value").trySetAccessible());
        break;
      case "xcom":
        String text = args.length > 2 ? args[1].repeat(Integer.parseInt(args[2])) : args[1];
        Files.writeString(Path.of(System.getenv().getOrDefault("XCOM", "/airflow/xcom/return.json")), text);
        break;
      case "echo":
        String all = String.join(" ", args) + " " + System.getProperty("db.password") + " " + System.getenv("API_TOKEN");
        System.out.println(all);
        throw new IllegalStateException(all);
      case "block":
        Runtime.getRuntime().addShutdownHook(new Thread(Mirror::leaveQuietly));
        System.out.println("blocking");
        Thread.currentThread().join();
        break;
      default:
        System.out.print("no newline, on the thread " + Thread.currentThread().getName());
    }
  }

  private static void leaveQuietly() {
    System.out.println("hook ran");
    Runtime.getRuntime().halt(0);
  }

  private static void afterMain(Thread main) {
    try {
      main.join();
    } catch (InterruptedException error) {
      throw new AssertionError(error);
    }
    System.out.println("after main");
  }
}

class NoMain {}
