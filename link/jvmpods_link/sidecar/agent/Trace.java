package dev.jvmpods;

import java.lang.reflect.Proxy;
import java.util.Locale;
import java.util.function.UnaryOperator;

/**
 * Makes the task's span the parent of those that OpenTelemetry's agent starts on the main thread.
 *
 * <p>That agent takes a parent from no variable or property. It keeps its API on the boot class path.
 */
final class Trace {
  static final String PROPERTY = "airflow.ctx.traceparent";
  private static final String API = "io.opentelemetry.javaagent.shaded.io.opentelemetry.";

  private Trace() {}

  static void continueFromProperties() {
    try {
      api("context.Context");
    } catch (ClassNotFoundException noAgent) {
      return; // Before the first lambda, which would cost a JVM without the agent tens of milliseconds.
    }
    makeCurrent(header -> System.getProperty("airflow.ctx." + header));
  }

  static void continueFromVariables() {
    makeCurrent(header -> System.getenv(header.toUpperCase(Locale.ROOT)));
  }

  private static void makeCurrent(UnaryOperator<String> headers) {
    try {
      Class<?> context = api("context.Context");
      Class<?> getter = api("context.propagation.TextMapGetter");
      Class<?> w3c = api("api.trace.propagation.W3CTraceContextPropagator");
      // That propagator only calls get(carrier, header).
      Object reader = Proxy.newProxyInstance(
          null, new Class<?>[] {getter}, (self, method, arguments) -> headers.apply((String) arguments[1]));
      Object parent = w3c.getMethod("extract", context, Object.class, getter)
          .invoke(w3c.getMethod("getInstance").invoke(null), context.getMethod("root").invoke(null), "", reader);
      context.getMethod("makeCurrent").invoke(parent);
    } catch (ReflectiveOperationException | RuntimeException | LinkageError error) {
      System.err.println("jvmpods: this OpenTelemetry agent cannot be given the task's trace: " + error);
    }
  }

  private static Class<?> api(String name) throws ClassNotFoundException {
    return Class.forName(API + name, false, null);
  }
}
