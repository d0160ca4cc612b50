package pods;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Says what it was given. `env:NAME` and `file:PATH` are looked up, `to:PATH` gets the list as JSON. */
class Report {
  public static void main(String[] args) throws Exception {
    List<String> seen = new ArrayList<>();
    for (String arg : args) {
      String[] parts = arg.split(":", 2);
      switch (parts[0]) {
        case "env" -> seen.add(System.getenv(parts[1]));
        case "file" -> seen.add(Files.readString(Path.of(parts[1])).strip());
        case "folder" -> seen.add(System.getProperty("user.dir"));
        case "to" -> Files.writeString(Path.of(parts[1]), "[\"" + String.join("\",\"", seen) + "\"]");
        case "exit" -> System.exit(Integer.parseInt(parts[1]));
        case "await" -> {
          while (!Files.exists(Path.of(parts[1]))) {
            Thread.sleep(50);
          }
        }
        default -> seen.add(arg);
      }
    }
    System.out.println(String.join(" ", seen));
  }
}
