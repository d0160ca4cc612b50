import java.nio.file.*;
import java.nio.file.attribute.PosixFilePermissions;

/** Each argument is a verb and a path. */
class Inspect {
  public static void main(String[] args) throws Exception {
    for (String argument : args) {
      String[] parts = argument.split(":", 2);
      Path path = Path.of(parts[1]);
      switch (parts[0]) {
        case "show":
          boolean own = Files.getAttribute(path, "unix:uid").equals(Files.getAttribute(Path.of("/proc/self"), "unix:uid"));
          String mode = PosixFilePermissions.toString(Files.getPosixFilePermissions(path));
          String text = Files.isDirectory(path) ? "folder" : Files.readString(path);
          System.out.println(path + (own ? " own " : " foreign ") + mode + " " + text);
          break;
        case "write":
          Files.writeString(path, "written");
          break;
        case "delete":
          Files.delete(path);
          break;
        case "await":
          System.out.println("waiting");
          while (!Files.exists(path)) Thread.sleep(50);
          break;
        case "user":
          System.out.println("user " + Files.getAttribute(Path.of("/proc/self"), "unix:uid"));
          break;
        default:
          System.exit(3);
      }
    }
  }
}
