package io.opentelemetry.javaagent.extension;

import io.opentelemetry.sdk.autoconfigure.AutoConfiguredOpenTelemetrySdk;

/** Stands in for OpenTelemetry's type when TraceExtension is compiled. It is in none of our JARs. */
public interface AgentListener {
  void afterAgent(AutoConfiguredOpenTelemetrySdk sdk);
}
