"""A base for values that hold keys or queries."""


class Confidential:
    """Shows none of its fields, so that no log or traceback can quote them."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"
