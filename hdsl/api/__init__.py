"""One function for each command, with a typed result. Front ends import from here alone."""

from hdsl.core.errors import Diagnostic as Diagnostic
from hdsl.core.errors import HdslError as HdslError
from hdsl.core.errors import InfrastructureError as InfrastructureError
from hdsl.core.errors import InputError as InputError
from hdsl.core.io import decode as decode
from hdsl.core.json import Json as Json
from hdsl.core.json import JsonObject as JsonObject
from hdsl.core.progress import Progress as Progress
from hdsl.core.text import counted as counted
from hdsl.core.text import plain as plain
from hdsl.store.folder import STORE as STORE
from hdsl.store.folder import store_flag as store_flag
