"""Teams, and how people come to be in one."""
