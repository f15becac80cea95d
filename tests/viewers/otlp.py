"""Decodes an OTLP request with OpenTelemetry's own classes, and prints it as JSON."""

import base64
import json
import sys

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

for line in sys.stdin:
    request = trace_service_pb2.ExportTraceServiceRequest.FromString(base64.b64decode(line))
    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert request.ByteSize() == size, "it has fields that the schema does not"
    print(json.dumps(json_format.MessageToDict(request)))
