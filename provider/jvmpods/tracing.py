"""Gives a job the task's span, for an OpenTelemetry agent to continue."""

from __future__ import annotations

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from jvmpods.job import Job
from jvmpods_api.pod.build import literal
from jvmpods_coordinator.launch.job_input import JobInput


def with_trace(given: JobInput, job: Job) -> JobInput:
    """As with the context, a `main` gets properties, and so keeps its booted JVM."""
    # Below a span that nobody records, the job's own tracing would record nothing either.
    if not trace.get_current_span().get_span_context().trace_flags.sampled:
        return given
    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    if given.command:
        as_value = literal if job.expands_variables else str
        added = {name.upper(): as_value(value) for name, value in headers.items()}
        return given._replace(env={**added, **given.env})
    added = {f"airflow.ctx.{name}": value for name, value in headers.items()}
    return given._replace(properties={**added, **given.properties})
