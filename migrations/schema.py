"""Every table. A subject that has tables is listed here."""

import app.accounts.models
import app.challenges.models
import app.containers.models
import app.core.storage.models
import app.jobs.models
import app.leaderboards.models
import app.messages.models
import app.setup.models
import app.submissions.models
import app.teams.models
import app.uploads.models
import app.viewer.models  # noqa: F401 - importing a model registers its table
from app.core.orm import Base

metadata = Base.metadata
