"""What every other package stands on: errors, files, random streams, arrays and the registry."""
