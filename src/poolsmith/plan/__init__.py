"""From a validated call to a launch: the one road that every front end takes."""
