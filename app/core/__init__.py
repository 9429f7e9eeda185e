"""What every subject needs: settings, the database, errors, storage and mail."""
