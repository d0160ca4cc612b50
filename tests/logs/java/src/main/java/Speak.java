import java.io.IOException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Logs at each level through whichever library SLF4J finds, and dies of an exception. */
public class Speak {
  public static void main(String[] args) {
    speak();
    throw failure();
  }

  static void speak() {
    Logger log = LoggerFactory.getLogger("acme.Orders");
    log.debug("said at debug");
    log.info("said at info, of an ERROR");
    log.warn("said at warning", new IOException("handled at warning"));
    log.error("said at error", new IOException("handled at error\nin two lines", new Error("inner")));
    System.out.println("plain ERROR on stdout");
    System.err.println("plain ERROR on stderr");
  }

  static RuntimeException failure() {
    Exception root = new ArithmeticException("the root cause");
    RuntimeException failure = new IllegalStateException("the job broke", new IOException("between", root));
    failure.addSuppressed(new IOException("while closing", new Error("not the root")));
    return failure;
  }
}
