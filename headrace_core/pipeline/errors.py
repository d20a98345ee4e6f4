"""How work on a pipeline fails."""


class PipelineFailed(Exception):
    """The message is one sentence for the user."""
