"""Text, plots and HTML, rendered from plain tables and records."""
