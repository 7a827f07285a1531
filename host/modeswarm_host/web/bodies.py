"""What requests may carry."""

from pydantic import BaseModel, Field

from modeswarm_host.counting.settings import CountSettings


class ModeEdit(BaseModel, extra="forbid"):
    """An empty name brings the number back. Accepting again takes the mode as it is now."""

    name: str | None = Field(None, max_length=60, pattern=r"^\P{C}*$")
    accepted: bool | None = None


class CountEdit(BaseModel, extra="forbid"):
    """Steps finer or, if negative, coarser; or a fixed count; and the smallest share that makes a mode."""

    level: int = Field(0, ge=-1000, le=1000)
    fixed: int | None = Field(None, ge=1, le=1000)
    min_share: float | None = Field(None, ge=0, le=1)

    def as_settings(self) -> CountSettings:
        return CountSettings(level=self.level, modes=self.fixed, min_share=self.min_share)
