"""Problems as data, the errors that carry them, and the files they point into."""

from hdsl.diagnostics.files import (
    append_text,
    read_json,
    read_json_lines,
    read_json_object,
    read_source,
    write_text,
)
from hdsl.diagnostics.problems import (
    NOWHERE,
    Diagnostic,
    HdslError,
    InfrastructureError,
    InputError,
    InvalidHarnessError,
    Severity,
    Source,
    Span,
    closest,
    did_you_mean,
)

__all__ = [
    "NOWHERE",
    "Diagnostic",
    "HdslError",
    "InfrastructureError",
    "InputError",
    "InvalidHarnessError",
    "Severity",
    "Source",
    "Span",
    "append_text",
    "closest",
    "did_you_mean",
    "read_json",
    "read_json_lines",
    "read_json_object",
    "read_source",
    "write_text",
]
