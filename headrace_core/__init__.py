"""What services share: record batches, the metadata image, calls between services and settings.

It imports no service. Every service imports it first, which selects the compiled hot modules.
"""

from headrace_core import native

native.activate()
