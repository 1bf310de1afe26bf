"""What users may write in a mapping."""

from loadplan.model.decoding import Spec


class MappingSpec(Spec):
    """Rows from a file or a query, into a table or a file."""
