package dev.jvmpods;

import java.io.File;
import java.io.IOException;
import java.net.URI;
import java.security.CodeSource;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.List;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/**
 * The agent. In a warm pod it loads, while no task waits, what the SDK would load at its first frame.
 *
 * <p>It runs before main and on main's thread, since two threads that initialise classes can deadlock.
 */
public final class Preload {
  private static final String MAPPER = "com.fasterxml.jackson.databind.ObjectMapper";
  private static final String SDK = "org.apache.airflow.sdk.";
  private static final String[] INITIALISED = {
    SDK + "execution.",
    "org.msgpack.",
    "com.fasterxml.jackson.annotation.",
    "com.fasterxml.jackson.core.",
    "com.fasterxml.jackson.databind.",
    "com.fasterxml.jackson.datatype.jsr310.",
  };
  private static final List<String> MESSAGES =
      List.of("StartupDetails", "SucceedTask", "SetXCom", "XComResult", "VariableResult", "ConnectionResult");
  private static final int REHEARSALS = 3;
  private static final String SUFFIX = ".class";
  private static final int MOST_USER_CLASSES = 2000;

  private Preload() {}

  /** The argument is the milliseconds to spend at most, a comma, and the main class. */
  public static void premain(String argument) {
    String[] parts = argument.split(",", 2);
    long deadline = System.nanoTime() + Long.parseLong(parts[0]) * 1_000_000;
    String ownPackage = parts[1].substring(0, parts[1].lastIndexOf('.') + 1);
    List<String> libraries = new ArrayList<>();
    List<String> own = new ArrayList<>();
    for (String name : classNames(System.getProperty("java.class.path").split(File.pathSeparator))) {
      if (isLibrary(name)) {
        libraries.add(name);
      } else if (own.size() < MOST_USER_CLASSES && !ownPackage.isEmpty() && name.startsWith(ownPackage)) {
        own.add(name);
      }
    }
    load(libraries, true, deadline);
    rehearseJackson(libraries, deadline);
    // Never initialised: that would run the user's code before there is a task.
    load(own, false, deadline);
  }

  /** For a job: loads and verifies the classes in the JAR of its main class, and initialises none. */
  static void loadJarOf(Class<?> mainClass, long millis) {
    CodeSource source = millis > 0 ? mainClass.getProtectionDomain().getCodeSource() : null;
    if (source == null) {
      return;
    }
    long deadline = System.nanoTime() + millis * 1_000_000;
    List<String> names = classNames(URI.create(source.getLocation().toString()).getPath());
    for (String name : names.subList(0, Math.min(names.size(), MOST_USER_CLASSES))) {
      if (System.nanoTime() - deadline > 0) {
        return;
      }
      try {
        // Asking for a class's members links it.
        Class.forName(name, false, mainClass.getClassLoader()).getDeclaredConstructors();
      } catch (ClassNotFoundException | LinkageError | SecurityException unusable) {
        // If the job needs it, the job gets the error.
      }
    }
  }

  private static boolean isLibrary(String name) {
    for (String prefix : INITIALISED) {
      if (name.startsWith(prefix)) {
        return true;
      }
    }
    // The SDK's other packages are logging bridges, which must wait for main to configure them.
    return name.startsWith(SDK) && name.indexOf('.', SDK.length()) < 0;
  }

  private static List<String> classNames(String... paths) {
    List<String> names = new ArrayList<>();
    for (String path : paths) {
      try (ZipFile jar = new ZipFile(path)) {
        for (Enumeration<? extends ZipEntry> entries = jar.entries(); entries.hasMoreElements(); ) {
          String entry = entries.nextElement().getName();
          if (entry.endsWith(SUFFIX)) {
            names.add(entry.substring(0, entry.length() - SUFFIX.length()).replace('/', '.'));
          }
        }
      } catch (IOException unreadable) {
        // The JVM skips such an entry too.
      }
    }
    return names;
  }

  /**
   * Decoding the first frame is mostly Jackson inspecting message classes. Mappers of our own, which are
   * thrown away, fill the JDK's reflection caches and get that code compiled.
   */
  private static void rehearseJackson(List<String> names, long deadline) {
    ClassLoader loader = ClassLoader.getSystemClassLoader();
    try {
      Class<?> type = Class.forName(MAPPER, true, loader);
      for (int round = 0; round < REHEARSALS && System.nanoTime() - deadline < 0; round++) {
        Object mapper = type.getConstructor().newInstance();
        for (String name : names) {
          if (name.startsWith(SDK) && MESSAGES.contains(name.substring(name.lastIndexOf('.') + 1))) {
            Class<?> message = Class.forName(name, true, loader);
            type.getMethod("readerFor", Class.class).invoke(mapper, message);
            type.getMethod("writerFor", Class.class).invoke(mapper, message);
          }
        }
      }
    } catch (ReflectiveOperationException | LinkageError absent) {
      // A bundle that has relocated Jackson starts more slowly, no more.
    }
  }

  private static void load(List<String> names, boolean initialise, long deadline) {
    for (String name : names) {
      if (System.nanoTime() - deadline > 0) {
        return;
      }
      load(name, initialise);
    }
  }

  static void load(String name, boolean initialise) {
    try {
      Class.forName(name, initialise, ClassLoader.getSystemClassLoader());
    } catch (ClassNotFoundException | LinkageError | SecurityException unusable) {
      // It is absent, or lacks an optional dependency. If a task needs it, that task gets the error.
    }
  }
}
