package dev.jvmpods;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;

/**
 * Sets up Jackson while Airflow starts the task, during which a cold JVM would have nothing to do.
 *
 * <p>It waits until the SDK has connected, since Jackson reads defaults that main may change, such as the
 * locale. It then only makes a mapper, as any thread of a program may: initialising classes in an order of
 * our own could deadlock with the SDK.
 */
final class ColdPreload extends Thread {
  private final File fifo;

  ColdPreload(File fifo) {
    super("jvmpods-preload");
    this.fifo = fifo;
    setDaemon(true);
  }

  @Override
  public void run() {
    try (FileInputStream connected = new FileInputStream(fifo)) {
      if (connected.read() >= 0) {
        Class.forName(Preload.MAPPER, true, ClassLoader.getSystemClassLoader()).getConstructor().newInstance();
      }
    } catch (IOException | ReflectiveOperationException | LinkageError absent) {
      // A bundle that has relocated Jackson starts more slowly, no more.
    }
  }
}
