"""An embedded, crash-safe, versioned store for AWS Glue Data Catalog metadata.

`open` gives a store in this process, `mock_glue` answers every boto3 Glue client from one, and `serve` starts a server.
"""

from ._errors import Error
from ._json import Revision
from ._mock import Mock, mock_glue
from ._partitions import Partitions
from ._serve import Server, serve
from ._store import Store, Transaction, open
from ._view import View

__all__ = [
    "Error",
    "Mock",
    "Partitions",
    "Revision",
    "Server",
    "Store",
    "Transaction",
    "View",
    "mock_glue",
    "open",
    "serve",
]
