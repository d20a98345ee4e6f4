"""The settings of diskless topics."""

from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr

from headrace_core.dotted import INT32_MAX, INT64_MAX, DottedModel
from headrace_core.object_urls import as_url

OBJECTS_FOLDER = "objects"

_MIB = 1024 * 1024


class DisklessSettings(DottedModel):
    diskless_store_url: Annotated[str, AfterValidator(as_url)] = Field(
        "",
        description="The [object store](diskless.md): a folder, or `s3://`, `gs://` or `az://` and `BUCKET/PREFIX`. "
        "Under `headrace up`, or with a whole cluster in one process, `objects` in the directory.",
    )
    diskless_store_options: SecretStr = Field(
        SecretStr(""), description="obstore's options for that store, as `KEY=VALUE` with commas."
    )
    diskless_store_timeout_ms: Annotated[int, Field(ge=1, le=INT32_MAX)] = Field(
        10_000, description="A call to the store fails after this long, with its retries."
    )
    diskless_flush_interval_ms: Annotated[int, Field(ge=1, le=60_000)] = Field(
        250, description="A gateway uploads an object this long after its first batch."
    )
    diskless_flush_bytes: Annotated[int, Field(ge=1024, le=128 * _MIB)] = Field(
        8 * _MIB, description="Or once it is this large. Merging makes objects of up to this size."
    )
    diskless_buffer_bytes: Annotated[int, Field(ge=1024, le=INT64_MAX)] = Field(
        128 * _MIB, description="While a gateway has this much that is not yet committed, producers wait."
    )
    diskless_cache_bytes: Annotated[int, Field(ge=0, le=INT64_MAX)] = Field(
        256 * _MIB, description="A gateway's part of its zone's cache of objects."
    )
    diskless_merge_interval_ms: Annotated[int, Field(ge=1, le=INT32_MAX)] = Field(
        60_000, description="Time between two rounds of merging and deleting objects. No younger one is merged."
    )
    diskless_orphan_age_ms: Annotated[int, Field(ge=1, le=INT64_MAX)] = Field(
        3_600_000, description="An object that is not committed within this time never is, and is deleted."
    )
    diskless_sequencer_num_partitions: Annotated[int, Field(ge=1, le=1000)] = Field(
        3, description="Shards of the sequencer. It counts when the first diskless topic is created."
    )
