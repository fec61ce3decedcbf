"""OpenTelemetry's real SDK, for one test, and the trace of a caller elsewhere."""

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from support import eventually

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
REMOTE = {"traceparent": f"00-{TRACE_ID}-b7ad6b7169203331-01", "tracestate": "shop=1"}


class Sdk:
    def __init__(self, monkeypatch):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span
        # The API lets a process set its provider only once, and other tests must have none.
        monkeypatch.setattr(trace, "_TRACER_PROVIDER", self.provider)

    def attempts(self, count):
        def ended():
            spans = self.exporter.get_finished_spans()
            ours = [span for span in spans if span.instrumentation_scope.name == "counterfoil"]
            return len(ours) == count and ours

        return eventually(ended)
