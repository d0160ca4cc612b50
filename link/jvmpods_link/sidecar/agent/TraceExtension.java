package dev.jvmpods;

import io.opentelemetry.javaagent.extension.AgentListener;
import io.opentelemetry.sdk.autoconfigure.AutoConfiguredOpenTelemetrySdk;

/** For the JVMs of a command, which may have no agent of ours. OpenTelemetry's loads this by itself. */
public final class TraceExtension implements AgentListener {
  @Override
  public void afterAgent(AutoConfiguredOpenTelemetrySdk sdk) {
    Trace.continueFromVariables();
  }
}
