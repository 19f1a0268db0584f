"""One reader for each label format. `recognise` gives a `Source`, or None for another format."""
