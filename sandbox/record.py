"""The base of every value that is stored or crosses a process boundary."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # Deferred, so that a command pays only for the schemas that it uses.
    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="strings")
