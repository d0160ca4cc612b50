package dev.jvmpods;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;

/** Loads the classes that a task's JVM has listed, for this JVM to archive as it exits. It initialises none. */
public final class Archive {
  private Archive() {}

  /** The argument is the file that -XX:DumpLoadedClassList has written. */
  public static void main(String[] arguments) throws IOException {
    String list = new String(Files.readAllBytes(Path.of(arguments[0])), StandardCharsets.UTF_8);
    for (String line : list.split("\n")) {
      // These are comments, lambdas, and the classes of the program's own class loaders.
      if (!(line.startsWith("#") || line.startsWith("@") || line.contains(" source: "))) {
        Preload.load(line.split(" ")[0].replace('/', '.'), false);
      }
    }
  }
}
