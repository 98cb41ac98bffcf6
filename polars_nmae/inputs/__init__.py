"""What users hand over: data of any kind, files, column arguments and histories."""
