from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from app.core.orm import Base
from segboard.scoring.sample import Sample
from segboard.scoring.survey import Survey


class Setup(Base):
    """An organizer's work on a phase that has masks and no live version. It describes the masks."""

    __tablename__ = "setups"

    phase_id: Mapped[int] = mapped_column(
        ForeignKey("phases.id", ondelete="CASCADE"), primary_key=True
    )
    # Which masks this is about. The file belongs to the phase's newest version.
    source_key: Mapped[str]
    pattern: Mapped[str | None]
    # None while a worker reads the masks.
    survey_json: Mapped[str | None]
    # The page's fields, as they were last sent.
    choices_json: Mapped[str] = mapped_column(default="{}")
    # What those come to, if they are right, and a sample of that once a worker has scored it.
    protocol_json: Mapped[str | None]
    sample_json: Mapped[str | None]

    @property
    def survey(self) -> Survey | None:
        return Survey.model_validate_json(self.survey_json) if self.survey_json else None

    @property
    def sample(self) -> Sample | None:
        return Sample.model_validate_json(self.sample_json) if self.sample_json else None
