"""Going through a step one node at a time: `Session.debug`."""
