"""The HTML report. Altair and Jinja load only when one is made."""
