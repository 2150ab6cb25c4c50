"""Finding missing labels and drift in unlabelled traffic."""

from ilk.pipelines.discover.findings import Discovery
from ilk.pipelines.discover.run import DiscoverOptions, discover, sample_of

__all__ = ["DiscoverOptions", "Discovery", "discover", "sample_of"]
