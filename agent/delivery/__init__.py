"""Who has which message when. It is the only part of a round that differs between engines."""
