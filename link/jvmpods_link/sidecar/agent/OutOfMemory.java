package dev.jvmpods;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.lang.Thread.UncaughtExceptionHandler;

/**
 * Ends the JVM when an OutOfMemoryError has killed a thread, and tells the sidecar through a FIFO.
 *
 * <p>That must work with no heap left, so all that it needs is made, loaded and linked beforehand.
 */
final class OutOfMemory implements UncaughtExceptionHandler {
  private static final byte[] INSTALLED = {'+'};
  private static final byte[] EXHAUSTED = {'!'};
  private static final int EXIT_CODE = 3;
  private static final int MOST_CAUSES = 20;
  private static FileOutputStream sidecar;

  /** What would have had the exception without us, or null for the JDK's own printing. */
  private final UncaughtExceptionHandler next;

  private OutOfMemory(UncaughtExceptionHandler next) {
    this.next = next;
  }

  /** Call it on main's thread. */
  static void install(String folder) {
    try {
      sidecar = new FileOutputStream(new File(folder, "handler"));
      sidecar.write(INSTALLED);
      Class.forName("java.lang.Shutdown");
      Class.forName("java.io.IOException");
      Runtime.getRuntime();
      isLackOfMemory(new Error());
      wrapDefaultHandler();
      // A program may replace the default handler. Main's own comes first, and so sees its error anyway.
      Thread main = Thread.currentThread();
      main.setUncaughtExceptionHandler(new OutOfMemory(main.getUncaughtExceptionHandler()));
      new AtEachNewThread().set(null);
    } catch (IOException | ClassNotFoundException | SecurityException forbidden) {
      // The program runs as under plain java.
    }
  }

  @Override
  public void uncaughtException(Thread thread, Throwable error) {
    if (!isLackOfMemory(error)) {
      passOn(thread, error);
      return;
    }
    try {
      // First, since the program's handler may exit with a code of its own.
      sidecar.write(EXHAUSTED);
      passOn(thread, error);
    } catch (IOException gone) {
      // There is nobody left to tell.
    } finally {
      // Shutdown hooks could wait for ever for the thread that has died.
      Runtime.getRuntime().halt(EXIT_CODE);
    }
  }

  private void passOn(Thread thread, Throwable error) {
    if (next != null) {
      next.uncaughtException(thread, error);
    } else if (!error.getClass().getName().equals("java.lang.ThreadDeath")) {
      System.err.print("Exception in thread \"" + thread.getName() + "\" ");
      error.printStackTrace(System.err);
    }
  }

  private static boolean isLackOfMemory(Throwable error) {
    for (int depth = 0; error != null && depth < MOST_CAUSES; depth++, error = error.getCause()) {
      if (error instanceof OutOfMemoryError) {
        return true;
      }
    }
    return false;
  }

  private static void wrapDefaultHandler() {
    UncaughtExceptionHandler present = Thread.getDefaultUncaughtExceptionHandler();
    if (!(present instanceof OutOfMemory)) {
      Thread.setDefaultUncaughtExceptionHandler(new OutOfMemory(present));
    }
  }

  /** The JDK's only hook for a new thread. It puts us back in front of a default handler of the program's. */
  private static final class AtEachNewThread extends InheritableThreadLocal<Void> {
    /** A thread holds its locals weakly. */
    private static AtEachNewThread kept;

    AtEachNewThread() {
      kept = this;
    }

    @Override
    protected Void childValue(Void none) {
      try {
        wrapDefaultHandler();
      } catch (SecurityException forbidden) {
        // The program's handler stays alone.
      }
      return null;
    }
  }
}
