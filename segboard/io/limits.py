"""How much an upload may make the reader do."""

from pydantic import BaseModel, ConfigDict, PositiveInt


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    archive_members: PositiveInt = 100_000
    header_bytes: PositiveInt = 16 * 2**20
    value_bytes: PositiveInt = 8
    tar_factor: PositiveInt = 2
    # Of one prediction. Noise that fills a brain scan has a quarter of this, and takes seconds.
    surface_faces: PositiveInt = 100_000_000
    disk_reserve_bytes: int = 2**30

    def member_bytes(self, values: int) -> int:
        """The decoded size of a file of so many values. No ratio: honest masks reach 1000:1."""
        return values * self.value_bytes + self.header_bytes


DEFAULT_LIMITS = Limits()
