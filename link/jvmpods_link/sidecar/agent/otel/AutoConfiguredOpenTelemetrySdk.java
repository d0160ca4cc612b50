package io.opentelemetry.sdk.autoconfigure;

/** Stands in for OpenTelemetry's type when TraceExtension is compiled. It is in none of our JARs. */
public abstract class AutoConfiguredOpenTelemetrySdk {}
