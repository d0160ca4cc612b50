/** Prints as a job that logs with Spring Boot's layout does, with a stack trace after every 500th line. */
final class Lines {
  public static void main(String[] args) {
    for (int line = 1; line <= Integer.parseInt(args[0]); line++) {
      String level = line % 500 == 0 ? "ERROR" : " INFO";
      System.out.println(
          "2026-01-02T03:04:05.678Z " + level + " 1 --- [main] acme.Orders : Loaded the order " + line);
      if (line % 500 == 0) {
        new IllegalStateException("no such customer").printStackTrace(System.out);
      }
    }
  }
}
