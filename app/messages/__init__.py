"""What organizers and participants tell each other: announcements, questions and mail."""
